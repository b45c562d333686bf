<?php

// The tour with PDO: pdo.php URL MODE, where `emulated` sends text, `native` prepares, and
// `compressed` does so in the compressed protocol.

declare(strict_types=1);

[, $url, $mode] = $argv;
['host' => $host, 'port' => $port, 'user' => $user, 'pass' => $password, 'path' => $path] = parse_url($url);
$db = new PDO(
    "mysql:host=$host;port=$port;charset=utf8mb4;dbname=" . substr($path, 1),
    $user,
    $password,
    [PDO::ATTR_EMULATE_PREPARES => $mode === 'emulated', PDO::MYSQL_ATTR_COMPRESS => $mode === 'compressed'],
);

$run = function (string $sql, string ...$values) use ($db): PDOStatement {
    $statement = $db->prepare($sql);
    $statement->execute($values);
    return $statement;
};
$tag = fn (string $workflow, string $tags): int =>
    $run('update vreplication set tags = ? where workflow = ?', $tags, $workflow)->rowCount();
$tagsOf = fn (string $workflow): string =>
    $run('select tags from vreplication where workflow = ? limit 1', $workflow)->fetchColumn();

foreach ($run(getenv('EVERY_ROW'), '')->fetchAll(PDO::FETCH_NUM) as $row) {
    echo 'row: ', json_encode($row), "\n";
}

$found = $run('select stream_key, tags from vreplication v where workflow like ?', 'ord%');
foreach ([$found->getColumnMeta(0), $found->getColumnMeta(1)] as $column) {
    if (in_array('primary_key', $column['flags'], true)) {
        echo "primary key: {$column['name']}\n";
    }
}
$found->closeCursor();

foreach ($run('select * from vreplication where workflow = ? order by stream_key', 'cust2cust') as $stream) {
    echo "read: {$stream['stream_key']} ", var_export($stream['id'], true), " {$stream['state']}\n";
}

try {
    $run('update vreplication set tags = ?', 'everything');
} catch (PDOException $error) {
    echo "refused: {$error->errorInfo[1]} {$error->errorInfo[2]}\n";
}

echo 'tagged: ', $tag('cust2cust', "l'été\\🙂"), "\n";

$db->beginTransaction();
$tag('sales', 'committed');
echo 'before commit: ', $tagsOf('sales'), "\n";
$db->commit();

$db->beginTransaction();
$tag('pii_customer', 'rolled-back');
$db->rollBack();
echo 'after rollback: ', $tagsOf('pii_customer'), "\n";

// As Laravel and Adminer save one row.
foreach (['customer/-80/3', 'customer/80-/3'] as $key) {
    $run('update `vreplication` set `tags` = ? where `stream_key` = ? limit 1', 'saved', $key);
}
