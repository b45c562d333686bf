"""The tour with Django: django_orm.py URL."""

import io
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, models, transaction

url = urlsplit(sys.argv[1])
database = {
    "ENGINE": "django.db.backends.mysql",
    "HOST": url.hostname,
    "PORT": url.port,
    "USER": url.username,
    "PASSWORD": url.password,
    "NAME": url.path[1:],
}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["__main__"])
django.setup()
call_command("check", databases=["default"], stdout=io.StringIO())

source = io.StringIO()
call_command("inspectdb", stdout=source)
inspected = {"__name__": "__main__"}
exec(source.getvalue(), inspected)
Vreplication = inspected["Vreplication"]
print("primary key:", Vreplication._meta.pk.name)


class Stream(models.Model):
    stream_key = models.CharField(primary_key=True, max_length=600)
    keyspace = models.CharField(max_length=255)
    workflow = models.CharField(max_length=1000)
    tags = models.CharField(max_length=1024)

    class Meta:
        managed = False
        db_table = "vreplication"


def tag(workflow, tags):
    return Vreplication.objects.filter(workflow=workflow).update(tags=tags)


def tags_of(workflow):
    return Vreplication.objects.filter(workflow=workflow).first().tags


for stream in Vreplication.objects.filter(workflow__startswith="cust2cust", tags__contains="resh"):
    print(f"read: {stream.stream_key} {stream.id:d} {stream.state:s}")

try:
    Vreplication.objects.update(tags="everything")
except DatabaseError as error:
    print("refused:", *error.args)

print("tagged:", tag("cust2cust", "l'été\\🙂"))

with transaction.atomic():
    tag("sales", "committed")
    with transaction.atomic():
        tag("sales", "rolled-back")
        transaction.set_rollback(True)
    print("before commit:", tags_of("sales"))

with transaction.atomic():
    tag("pii_customer", "rolled-back")
    transaction.set_rollback(True)
print("after rollback:", tags_of("pii_customer"))

with transaction.atomic():
    stream = Stream.objects.select_for_update().get(pk="customer/-80/3")
    stream.tags = "saved"
    stream.save()

stream = Vreplication.objects.get(pk="customer/80-/3")
stream.tags = "saved"
try:
    stream.save()
except DatabaseError as error:
    print("every column:", *error.args)
stream.save(update_fields=["tags"])
