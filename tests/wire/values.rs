//! Values in both directions, byte for byte as plain MySQL has them.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::raw::*;
use crate::start;
use crate::support::*;

/// The proxy, and the plain server that judges it.
struct Pair {
    proxied: Raw,
    plain: Raw,
    _servers: (Cluster, Proxy),
}

impl Pair {
    fn start() -> Self {
        let (cluster, proxy) = start();
        let (proxied, plain) = (Raw::operator(&proxy), Raw::admin(&cluster.shard(100).server));
        Self { proxied, plain, _servers: (cluster, proxy) }
    }

    #[track_caller]
    fn assert_same(&mut self, what: &str, ask: impl Fn(&mut Raw) -> Answer) {
        let [got, expected] = [&mut self.proxied, &mut self.plain].map(|raw| {
            let answer = ask(raw);
            assert_eq!(answer.code, 0, "{what}: {}", answer.message);
            answer.rows.iter().map(|row| row.escape_ascii().to_string()).collect::<Vec<_>>()
        });
        assert_eq!(got, expected, "{what}");
    }

    #[track_caller]
    fn assert_same_select(&mut self, list: &str) {
        let sql = format!("select {list}");
        self.assert_same(&sql, |raw| raw.query(&sql));
        self.assert_same(&format!("prepared {sql}"), |raw| raw.run(&sql, &[]));
    }
}

#[test]
fn results_of_every_type() {
    let mut pair = Pair::start();
    for list in [
        "null, '', 0, null, 1, null, null, 2, null, 'past one byte of the bitmap'",
        "true, -1, 2147483648, 18446744073709551615, 1 << 63, count(*)",
        "1.50, -0.001, 1 / 3, avg(1), 99999999999999999999999999999999.99",
        "0e0, -0e0, 1e0 / 3, 0.1e0 + 0.2e0, 1e14, 1e15, 1e-15, 1e-16, 5e-324, 1.7976931348623157e308",
        "1234567890123456.5e0, 123456789012345678e0, pi(), pi() * 1e20, sqrt(2), '1' + 1",
        "round(2.5e0), round(1e0 / 3, 4), round(1e30, 2), truncate(0.1e0, 25), floor(1e20)",
        "pi() + 0.0000000000000000001, pi() * 100000000000000000000, -pi() / 10000000000000",
        "cast(0.1 as float), cast(1234567 as float), cast(1e38 as float), cast(-1e-20 as float)",
        "date '2024-02-29', date '0001-01-01', from_days(1), cast(2024 as year), cast(0 as year)",
        "timestamp '2024-02-29 00:00:00', timestamp '9999-12-31 23:59:59.999999'",
        "cast('2024-02-29 01:02:03.4' as datetime(3)), cast('2024-02-29' as datetime(6))",
        "time '00:00:00', time '-00:00:00.5', time '838:59:59', sec_to_time(-90000.25)",
        "timediff('10:00', '11:30:00.000001'), str_to_date('1.5', '%s.%f'), year('0000-01-01')",
        "'é😀', x'00ff', b'101', repeat('x', 251), repeat('y', 65536), char(255)",
        "json_object('a', json_array(1, 2.5, null, 'é')), cast('null' as json)",
        "* from json_table('[1, -2]', '$[*]' columns (a tinyint path '$', b smallint path '$',
           c mediumint path '$', d int path '$', e float(7, 3) path '$', f double(9, 0) path '$')) t",
        "* from json_table('[7]', '$[*]' columns (a int(5) zerofill path '$',
           b double zerofill path '$', c decimal(6, 2) zerofill path '$')) t",
    ] {
        pair.assert_same_select(list);
    }
}

#[test]
fn random_floating_point_numbers() {
    let (mut pair, mut random) = (Pair::start(), StdRng::seed_from_u64(1));
    for _ in 0..40 {
        let numbers = (0..25).map(|_| {
            let (digits, exponent) = (random.random_range(0..17), random.random_range(-30..30));
            let number = format!("{:.digits$}e{exponent}", random.random_range(-10.0..10.0_f64));
            let scale = random.random_range(0..12);
            format!("{number}, cast({number} as float), round({number}, {scale})")
        });
        pair.assert_same_select(&numbers.collect::<Vec<_>>().join(", "));
    }
}

fn parameters() -> Vec<Bound> {
    let mut all = vec![Bound(6, None), Bound(253, None), Bound(8, None)];
    for (ty, width) in [(1, 1), (2, 2), (3, 4), (8, 8)] {
        let least = [vec![0; width - 1], vec![0x80]].concat();
        for bytes in [least, vec![0xff; width], vec![0; width]] {
            all.extend([ty, ty | Bound::UNSIGNED].map(|ty| Bound::fixed(ty, &bytes)));
        }
    }
    all.extend([0.1_f32, -1.5].map(|number| Bound::fixed(4, &number.to_le_bytes())));
    all.extend([0.1, -1e300, 5e-324, 3.0_f64].map(|number| Bound::fixed(5, &number.to_le_bytes())));
    all.extend(
        ["-12.3400", "0", "12345678901234567890.5"].map(|n| Bound::counted(246, n.as_bytes())),
    );

    let moment = [0xe8, 7, 2, 29, 23, 59, 58, 0x40, 0xe2, 1, 0];
    all.push(Bound::counted(10, &moment[..4]));
    for ty in [12, 7] {
        all.extend([4, 7, 11].map(|length| Bound::counted(ty, &moment[..length])));
    }
    let span = [1, 34, 0, 0, 0, 22, 59, 58, 1, 0, 0, 0];
    all.extend([0, 8, 12].map(|length| Bound::counted(11, &span[..length])));

    for ty in [15, 253, 254] {
        let texts = ["", "é😀", "'; \\' \" ? \0 -- /*", &"long".repeat(20_000)];
        all.extend(texts.map(|text| Bound::counted(ty, text.as_bytes())));
    }
    all.extend([249, 250, 251, 252].map(|ty| Bound::counted(ty, b"\0\xff'\\")));
    all
}

#[test]
fn parameters_of_every_type() {
    let mut pair = Pair::start();
    let sql = "select concat(?), ? is null, json_type(json_extract(json_array(?), '$[0]'))";
    for parameter in parameters() {
        let what = format!("{parameter:?}");
        pair.assert_same(&format!("{what:.200}"), |raw| raw.run(sql, &vec![parameter.clone(); 3]));
    }
}

#[test]
fn parameters_in_every_place() {
    let mut pair = Pair::start();
    let number = |number: i64| Bound::fixed(8, &number.to_le_bytes());
    let digits = "(select 1 as n union select 2 union select 3 union select 4) t";
    for (sql, values) in [
        (format!("select n from {digits} order by n limit ?, ?"), vec![number(1), number(2)]),
        (format!("select n from {digits} order by n limit ? offset ?"), vec![number(1), number(2)]),
        (
            format!("select n from {digits} where n in (?, ?) or n-? = 5"),
            [1, 9, -1].map(number).into(),
        ),
        (format!("select n from {digits} order by ?, n desc"), vec![number(1)]),
        (
            format!("select sum(n) over (order by n rows ? preceding) from {digits}"),
            vec![number(1)],
        ),
        (
            format!("select n from {digits} group by n having n between ? and ?"),
            [2, 3].map(number).into(),
        ),
        ("select '?', /* ? */ concat(?) as `?` -- ?".into(), vec![Bound::text("one")]),
        ("select concat(date '2024-01-31' + interval ? month)".into(), vec![number(1)]),
        (
            format!("select concat_ws(',', {})", ["?"; 19].join(", ")),
            (0..19).map(|n| if n % 3 == 1 { Bound(6, None) } else { number(n) }).collect(),
        ),
    ] {
        pair.assert_same(&sql, |raw| raw.run(&sql, &values));
    }
}

#[test]
fn a_bound_value_meets_the_guard_and_the_validation() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut raw = Raw::operator(&proxy);
    let (id, parameters, columns) =
        raw.try_prepare("update vreplication set tags = ? where workflow = ?").unwrap();
    assert_eq!((parameters, columns), (2, Vec::new()));
    let (tag, sales) = (Bound::text("it's"), Bound::text("sales"));
    raw.execute(id, &[tag.clone(), Bound::fixed(1, &[0])]).refused(1175);
    raw.execute(id, &[tag.clone(), Bound::text("")]).refused(1175);
    raw.execute(id, &[tag.clone(), Bound::text("sales' or '1")]).refused(1032);
    raw.execute(id, &[Bound(6, None), sales.clone()]).refused(1048);
    raw.execute(id, &[Bound::text("a\nb"), sales.clone()]).refused(1366);
    raw.long_data(id, 0, &[b'x'; 1025]);
    raw.execute(id, &[Bound::AHEAD, sales.clone()]).refused(1406);
    cluster.assert_unchanged(&before);

    assert_eq!(raw.execute(id, &[tag, sales]).ok().affected, 2);
    cluster.assert_changes(&before, &["commerce/0/5 tags=it's", "commerce/0/6 tags=it's"]);
}
