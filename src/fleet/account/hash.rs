//! A password as `caching_sha2_password` stores it, so that the password itself need not travel.
//!
//! The digest is SHA-256-crypt, but MySQL's salt has 20 bytes, which the libraries cut to 16.

use rand::distr::{Alphanumeric, SampleString};
use sha2::{Digest, Sha256};

const SALT_BYTES: usize = 20;
const ROUNDS: usize = 5000;

/// What `IDENTIFIED WITH caching_sha2_password AS` takes, with a new salt. It needs no escaping.
pub(super) fn caching_sha2(password: &[u8]) -> String {
    let salt = Alphanumeric.sample_string(&mut rand::rng(), SALT_BYTES);
    format!("$A${:03X}${salt}{}", ROUNDS / 1000, encode(&crypt(password, salt.as_bytes())))
}

fn crypt(password: &[u8], salt: &[u8]) -> [u8; 32] {
    let sum = |parts: &[&[u8]]| <[u8; 32]>::from(Sha256::digest(parts.concat()));
    let stretch =
        |digest: [u8; 32], length| Vec::from_iter(digest.into_iter().cycle().take(length));

    let alternate = sum(&[password, salt, password]);
    let mut first = [password, salt, &stretch(alternate, password.len())].concat();
    let mut bits = password.len();
    while bits > 0 {
        first.extend(if bits & 1 == 1 { &alternate } else { password });
        bits >>= 1;
    }
    let first = sum(&[&first]);

    let password = stretch(sum(&[&password.repeat(password.len())]), password.len());
    let salt = stretch(sum(&[&salt.repeat(16 + usize::from(first[0]))]), salt.len());
    (0..ROUNDS).fold(first, |last, round| {
        let (head, tail) =
            if round % 2 == 1 { (&password[..], &last[..]) } else { (&last[..], &password[..]) };
        let salt = if round % 3 == 0 { &[][..] } else { &salt };
        let password = if round % 7 == 0 { &[][..] } else { &password };
        sum(&[head, salt, password, tail])
    })
}

/// crypt's base 64: the bytes are shuffled into groups, and each is written from its low end.
fn encode(digest: &[u8; 32]) -> String {
    const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const ORDER: [usize; 32] = [
        0, 10, 20, 21, 1, 11, 12, 22, 2, 3, 13, 23, 24, 4, 14, 15, 25, 5, 6, 16, 26, 27, 7, 17, 18,
        28, 8, 9, 19, 29, 31, 30,
    ];
    let digits = ORDER.chunks(3).flat_map(|group| {
        let bits = group.iter().fold(0, |bits, at| bits << 8 | usize::from(digest[*at]));
        (0..=group.len()).map(move |place| char::from(DIGITS[(bits >> (6 * place)) & 63]))
    });
    digits.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The digests are those of `openssl passwd -5 -salt pepper`. That MySQL takes the longer salt
    /// is shown by logging in, in `tests/vitess/setup.rs`.
    #[test]
    fn the_digest_is_sha_256_crypt() {
        for (password, digest) in [
            ("x".into(), "cJYOJVpQVGhRhcMGrGHhEyhTPqv3DoBmO3RYYu3D.I9"),
            ("süß'".repeat(3), "oiJFbjzjIZPd9ezI0Tcqfae/ipb9u155eFas0AWuCb/"),
            ("0123456789".repeat(7), "b3r5Cz1WcMftyQsv0bLUniTEdWgCMB8dutOhA6dfESD"),
        ] {
            assert_eq!(encode(&crypt(password.as_bytes(), b"pepper")), digest);
        }
    }
}
