"""The tour with mycli, typed at a terminal: mycli_session.py URL."""

import os
import sys
from pathlib import Path

import pexpect

mycli = pexpect.spawn(
    str(Path(sys.executable).with_name("mycli")),
    ["--no-warn", "--prompt", "ready> ", sys.argv[1]],
    env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "PAGER": "cat"},
    dimensions=(100, 400),
    encoding="utf-8",
    timeout=90,
)


def enter(line, answer=r"Query OK"):
    """Types a line, and returns the match of its answer once the prompt is back."""
    mycli.send(line + "\r")
    mycli.expect(answer)
    match = mycli.match
    mycli.expect("ready>")
    return match


def tag(workflow, tags):
    update = f"update vreplication set tags = '{tags}' where workflow = '{workflow}'"
    return enter(update, r"Query OK, (\d+) rows")[1]


def rows(columns, workflow, limit):
    """The markers are upper case only in the answer, and not in the echo of the query."""
    query = f"select concat(upper('a<'), concat_ws(' ', {columns}), upper('>z')) from vreplication"
    query += f" where workflow = '{workflow}' order by stream_key limit {limit}"
    return enter(query, "(?s)" + ".*?".join(["A<(.*?)>Z"] * limit)).groups()


mycli.expect("ready>")
# mycli reflects on a connection of its own, and completes nothing until that is done.
for _ in range(30):
    mycli.send("select * from vreplication where rows_\t")
    completed = mycli.expect(["copied", pexpect.TIMEOUT], timeout=2) == 0
    mycli.sendcontrol("e")
    mycli.sendcontrol("u")
    if completed:
        print("completed: rows_copied")
        break
enter("status", r"(?s)Current user:\W+tagger.*Server version:\W+8\.4")

for row in rows("stream_key, id, state", "cust2cust", 2):
    print("read:", row)

print(
    "refused:", *enter("update vreplication set tags = 'everything'", r"\((\d+), (.*)\)").groups()
)

print("tagged:", tag("cust2cust", r"l''été\\🙂"))

enter("begin")
tag("sales", "committed")
print("before commit:", *rows("tags", "sales", 1))
enter("commit")

enter("begin")
tag("pii_customer", "rolled-back")
enter("rollback")
print("after rollback:", *rows("tags", "pii_customer", 1))

mycli.sendeof()
mycli.expect(pexpect.EOF)
