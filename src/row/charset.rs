//! The character sets that a client may speak, and their collations. Inside the proxy, all text is
//! UTF-8.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::WINDOWS_1252;
use mysql_common::collations::{self, CollationId};

/// The collation of a new connection, and the default of the server and of every database.
pub(crate) const DEFAULT_COLLATION: &str = "utf8mb4_0900_ai_ci";
/// The collation of the tables, under which text compares as its bytes do.
pub(crate) const TABLE_COLLATION: &str = "utf8mb4_0900_bin";

/// A character set of a client's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    Ascii,
    /// For results only. It asks for no conversion, so that its text is UTF-8 too.
    Binary,
    /// MySQL's `latin1`, which is Windows-1252.
    Latin1,
    Utf8mb3,
    Utf8mb4,
}

impl Charset {
    pub const ALL: [Self; 5] =
        [Self::Ascii, Self::Binary, Self::Latin1, Self::Utf8mb3, Self::Utf8mb4];

    /// Ignores letter case, and takes `utf8` for `utf8mb3` as MySQL does.
    pub fn named(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("utf8") { "utf8mb3" } else { name };
        Self::ALL.into_iter().find(|charset| charset.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ascii => "ascii",
            Self::Binary => "binary",
            Self::Latin1 => "latin1",
            Self::Utf8mb3 => "utf8mb3",
            Self::Utf8mb4 => "utf8mb4",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Ascii => "US ASCII",
            Self::Binary => "Binary pseudo charset",
            Self::Latin1 => "cp1252 West European",
            Self::Utf8mb3 | Self::Utf8mb4 => "UTF-8 Unicode",
        }
    }

    /// The id of the default collation.
    pub fn collation_id(self) -> u16 {
        match self {
            Self::Ascii => 11,
            Self::Binary => 63,
            Self::Latin1 => 8,
            Self::Utf8mb3 => 33,
            Self::Utf8mb4 => 255,
        }
    }

    pub fn default_collation(self) -> &'static Collation {
        Collation::with_id(self.collation_id()).expect("every default collation is listed")
    }

    /// The most bytes that one character takes.
    pub fn max_len(self) -> u32 {
        match self {
            Self::Ascii | Self::Binary | Self::Latin1 => 1,
            Self::Utf8mb3 => 3,
            Self::Utf8mb4 => 4,
        }
    }

    /// The text that a client's bytes stand for, or `None` if they are not valid.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        if self == Self::Latin1 {
            return Some(WINDOWS_1252.decode_without_bom_handling(bytes).0);
        }
        str::from_utf8(bytes).ok().filter(|text| self.keeps_utf8_of(text)).map(Cow::Borrowed)
    }

    /// The bytes for a client. As in MySQL, a character that the set lacks becomes `?`.
    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        if self.keeps_utf8_of(text) {
            return Cow::Borrowed(text.as_bytes());
        }
        let mut bytes = Vec::with_capacity(text.len());
        for character in text.split_inclusive(|_| true) {
            if self.keeps_utf8_of(character) {
                bytes.extend(character.as_bytes());
            } else if self == Self::Latin1
                && let (encoded, _, false) = WINDOWS_1252.encode(character)
            {
                bytes.extend(encoded.iter());
            } else {
                bytes.push(b'?');
            }
        }
        Cow::Owned(bytes)
    }

    /// Whether the text has the same bytes in this character set as in UTF-8.
    fn keeps_utf8_of(self, text: &str) -> bool {
        match self {
            Self::Ascii | Self::Latin1 => text.is_ascii(),
            Self::Utf8mb3 => text.bytes().all(|byte| byte < 0xF0),
            Self::Binary | Self::Utf8mb4 => true,
        }
    }
}

/// A collation that a client may choose for its connection.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Collation {
    pub id: u16,
    pub name: String,
    pub charset: Charset,
    pub sort_length: u32,
}

impl Collation {
    /// All supported collations, sorted by name.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Collation>> = LazyLock::new(supported_collations);
        &ALL
    }

    pub fn with_id(id: u16) -> Option<&'static Self> {
        Self::all().iter().find(|collation| collation.id == id)
    }

    /// Ignores letter case, and takes `utf8_` for `utf8mb3_` as MySQL does.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase().replacen("utf8_", "utf8mb3_", 1);
        Self::all().iter().find(|collation| collation.name == name)
    }

    /// Whether trailing spaces are ignored in comparisons.
    pub fn pads(&self) -> bool {
        self.charset != Charset::Binary && !self.name.contains("_0900_")
    }
}

/// The collations of the supported character sets, from mysql_common's table: those whose id fits
/// the handshake's one byte, and those of Unicode 9 that are for no particular language.
fn supported_collations() -> Vec<Collation> {
    let supported = |id: u16| {
        let known = collations::Collation::resolve(id.into());
        let offered = id <= u8::MAX.into() || known.collation.starts_with("utf8mb4_0900_");
        let charset = Charset::named(known.charset).filter(|_| offered)?;
        let (name, sort_length) = (known.collation.to_owned(), known.sort_len.into());
        Some(Collation { id, name, charset, sort_length })
    };
    let mut all: Vec<_> =
        (1..=CollationId::UTF8MB4_0900_BIN as u16).filter_map(supported).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_latin1_byte_survives_a_round_trip() {
        let bytes: Vec<u8> = (0..=255).collect();
        let text = Charset::Latin1.decode(&bytes).unwrap();
        assert_eq!(Charset::Latin1.encode(&text), bytes);
        assert_eq!(Charset::Latin1.decode(b"caf\xe9 \x80").unwrap(), "café €");
    }

    #[test]
    fn a_character_that_the_set_lacks_is_a_question_mark() {
        assert_eq!(*Charset::Ascii.encode("aéж🙂"), *b"a???");
        assert_eq!(*Charset::Latin1.encode("aéж🙂"), *b"a\xe9??");
        assert_eq!(*Charset::Utf8mb3.encode("aéж🙂"), *"aéж?".as_bytes());
        assert_eq!(*Charset::Binary.encode("aéж🙂"), *"aéж🙂".as_bytes());
    }

    #[test]
    fn invalid_bytes_do_not_decode() {
        assert_eq!(Charset::Utf8mb4.decode(b"caf\xe9"), None);
        assert_eq!(Charset::Utf8mb3.decode("🙂".as_bytes()), None);
        assert_eq!(Charset::Ascii.decode("é".as_bytes()), None);
    }

    #[test]
    fn the_collations_are_those_of_the_handshake_and_of_no_language() {
        assert_eq!(Collation::all().len(), 69);
        assert_eq!(Collation::with_id(309).unwrap().name, TABLE_COLLATION);
        assert_eq!(Charset::Utf8mb4.default_collation().name, DEFAULT_COLLATION);
        assert_eq!(Collation::named("utf8mb4_ru_0900_ai_ci"), None);
        assert_eq!(Collation::named("big5_chinese_ci"), None);
    }

    #[test]
    fn utf8_means_utf8mb3() {
        assert_eq!(Charset::named("UTF8"), Some(Charset::Utf8mb3));
        assert_eq!(Collation::named("UTF8_Unicode_CI").unwrap().id, 192);
    }
}
