//! The two password plugins. The proxy holds its users' passwords, so a right proof of
//! `caching_sha2_password` is always enough, even on a user's first login.

use mysql_common::scramble::{scramble_native, scramble_sha256};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// The challenge of one login.
pub(super) type Salt = [u8; 20];

/// A random salt. It is printable, because some clients read it as a string.
pub(super) fn salt() -> Salt {
    std::array::from_fn(|_| rand::random_range(b'!'..=b'~'))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plugin {
    Native,
    CachingSha2,
}

impl Plugin {
    pub fn name(self) -> &'static [u8] {
        match self {
            Self::Native => b"mysql_native_password",
            Self::CachingSha2 => b"caching_sha2_password",
        }
    }

    /// The plugin for a client that names this one.
    pub fn for_client_of(name: &[u8]) -> Self {
        // MariaDB's clients name this when the greeting's plugin is not installed.
        const FALLBACK: &[u8] = b"dummy_fallback_auth";
        if [Self::Native.name(), FALLBACK].contains(&name) {
            Self::Native
        } else {
            Self::CachingSha2
        }
    }

    /// Whether the token proves the password. It takes as long for an unknown user, who has none.
    pub fn accepts(self, token: &[u8], salt: &Salt, password: Option<&SecretString>) -> bool {
        let secret = password.map_or("unknown", |password| password.expose_secret());
        let proved = match self.token(secret.as_bytes(), salt) {
            Some(expected) => expected.ct_eq(token).into(),
            None => is_blank(token),
        };
        proved && password.is_some()
    }

    /// What a client that knows the password sends; `None` for an empty password.
    pub fn token(self, password: &[u8], salt: &Salt) -> Option<Vec<u8>> {
        match self {
            Self::Native => scramble_native(salt, password).map(Vec::from),
            Self::CachingSha2 => scramble_sha256(salt, password).map(Vec::from),
        }
    }
}

/// Whether this is the token of a client that has no password.
pub(super) fn is_blank(token: &[u8]) -> bool {
    matches!(token, [] | [0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_token_for_this_salt_is_accepted() {
        let (salt, other_salt, password) = (salt(), salt(), SecretString::from("secret"));
        for plugin in [Plugin::Native, Plugin::CachingSha2] {
            let token = plugin.token(b"secret", &salt).unwrap();
            assert!(plugin.accepts(&token, &salt, Some(&password)));
            assert!(!plugin.accepts(&token, &other_salt, Some(&password)));
            assert!(!plugin.accepts(&token[1..], &salt, Some(&password)));
            assert!(!plugin.accepts(b"", &salt, Some(&password)));
            assert!(plugin.accepts(b"\0", &salt, Some(&"".into())));
            assert!(!plugin.accepts(&token, &salt, Some(&"".into())));
        }
    }

    #[test]
    fn no_token_admits_an_unknown_user() {
        let salt = salt();
        for token in [Vec::new(), Plugin::Native.token(b"unknown", &salt).unwrap()] {
            assert!(!Plugin::Native.accepts(&token, &salt, None));
        }
    }
}
