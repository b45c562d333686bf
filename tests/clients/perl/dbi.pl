#!/usr/bin/env perl

# The tour with DBD::MariaDB: dbi.pl HOST:PORT/DATABASE USER:PASSWORD [prepared].
use v5.36;
use utf8;
use open qw(:std :encoding(UTF-8));
use DBI;

my ( $host, $port, $database, $user, $password ) = map { split m{[:/]}xms } @ARGV[ 0, 1 ];
my $db = DBI->connect( "dbi:MariaDB:database=$database;host=$host;port=$port",
    $user, $password, { RaiseError => 1, PrintError => 0, mariadb_server_prepare => @ARGV > 2 } );

sub tag {
    my ( $workflow, $tags ) = @_;
    return $db->do( 'update vreplication set tags = ? where workflow = ?', undef, $tags, $workflow );
}

sub tags_of {
    my ($workflow) = @_;
    return $db->selectrow_array( 'select tags from vreplication where workflow = ? limit 1', undef, $workflow );
}

say 'primary key: ', $db->primary_key( undef, $database, 'vreplication' );

for my $row ( $db->selectall_array( $ENV{EVERY_ROW}, undef, q{} ) ) {
    say 'row: ', join q{|}, map { $_ // 'NULL' } @{$row};
}

my $query = 'select * from vreplication where workflow = ? order by stream_key';
for my $stream ( $db->selectall_array( $query, { Slice => {} }, 'cust2cust' ) ) {
    say "read: @{$stream}{qw(stream_key id state)}";
}

eval { $db->do( 'update vreplication set tags = ?', undef, 'everything' ) }
  or say 'refused: ', $db->err, q{ }, $db->errstr;

say 'tagged: ', tag( 'cust2cust', q{l'été\🙂} );

$db->begin_work;
tag( 'sales', 'committed' );
say 'before commit: ', tags_of('sales');
$db->commit;

$db->begin_work;
tag( 'pii_customer', 'rolled-back' );
$db->rollback;
say 'after rollback: ', tags_of('pii_customer');
$db->disconnect;
