//! What each kind of variable accepts. A parser gives the value in MySQL's own spelling, or says
//! what the variable takes instead.

use super::value::SystemValue;
use crate::error::{Error, Kind, Result, excerpt};
use crate::row::{Charset, Collation};

/// The reason for a refusal is a sentence, to follow the variable's name and the value.
pub(super) type Parser = fn(&str) -> Result<SystemValue>;

pub(super) const CHARSETS: &str = "vrproxy speaks utf8mb4, utf8mb3, latin1 and ascii.";

/// The isolation level for which a SET gives READ COMMITTED, and a warning.
pub(super) const REPEATABLE_READ: &str = "REPEATABLE-READ";
pub(super) const NO_SNAPSHOT: &str = "vrproxy keeps no snapshot of the shards: its transactions are \
    READ COMMITTED. Use SELECT ... FOR UPDATE to have COMMIT check what was read.";

/// The locales that MySQL has for the names of days and months.
const LOCALES: &str = "\
    ar_AE ar_BH ar_DZ ar_EG ar_IN ar_IQ ar_JO ar_KW ar_LB ar_LY ar_MA ar_OM ar_QA ar_SA ar_SD \
    ar_SY ar_TN ar_YE be_BY bg_BG ca_ES cs_CZ da_DK de_AT de_BE de_CH de_DE de_LU el_GR en_AU \
    en_CA en_GB en_IN en_NZ en_PH en_US en_ZA en_ZW es_AR es_BO es_CL es_CO es_CR es_DO es_EC \
    es_ES es_GT es_HN es_MX es_NI es_PA es_PE es_PR es_PY es_SV es_US es_UY es_VE et_EE eu_ES \
    fi_FI fo_FO fr_BE fr_CA fr_CH fr_FR fr_LU gl_ES gu_IN he_IL hi_IN hr_HR hu_HU id_ID is_IS \
    it_CH it_IT ja_JP ko_KR lt_LT lv_LV mk_MK mn_MN ms_MY nb_NO nl_BE nl_NL no_NO pl_PL pt_BR \
    pt_PT rm_CH ro_RO ru_RU ru_UA sk_SK sl_SI sq_AL sr_RS sv_FI sv_SE ta_IN te_IN th_TH tr_TR \
    uk_UA ur_PK vi_VN zh_CN zh_HK zh_TW";

/// The SQL modes, in the order in which MySQL lists them.
const MODES: [&str; 17] = [
    "REAL_AS_FLOAT",
    "PIPES_AS_CONCAT",
    "IGNORE_SPACE",
    "ONLY_FULL_GROUP_BY",
    "NO_UNSIGNED_SUBTRACTION",
    "NO_DIR_IN_CREATE",
    "NO_AUTO_VALUE_ON_ZERO",
    "STRICT_TRANS_TABLES",
    "STRICT_ALL_TABLES",
    "NO_ZERO_IN_DATE",
    "NO_ZERO_DATE",
    "ALLOW_INVALID_DATES",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "TRADITIONAL",
    "NO_ENGINE_SUBSTITUTION",
    "PAD_CHAR_TO_FULL_LENGTH",
    "TIME_TRUNCATE_FRACTIONAL",
];

/// The modes that `TRADITIONAL` brings with it.
const TRADITIONAL: [&str; 6] = [
    "STRICT_TRANS_TABLES",
    "STRICT_ALL_TABLES",
    "NO_ZERO_IN_DATE",
    "NO_ZERO_DATE",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_ENGINE_SUBSTITUTION",
];

/// Under these, MySQL would read a statement otherwise than the proxy's guard has read it.
/// `PIPES_AS_CONCAT`, which sqlx sets on every connection, is not among them: the proxy draws no
/// conclusion from an expression that has `||`, whichever it means.
const PARSING_MODES: [&str; 4] =
    ["ANSI", "ANSI_QUOTES", "HIGH_NOT_PRECEDENCE", "NO_BACKSLASH_ESCAPES"];

fn takes(what: impl std::fmt::Display) -> Error {
    Kind::BadVariableValue.error(format!("It takes {what}."))
}

/// Whether a client's text is another spelling of this value.
pub(super) fn spells(text: &str, value: &SystemValue) -> bool {
    let parsed = match value {
        SystemValue::Flag(_) => flag(text),
        SystemValue::Charset(_) => any_charset(text),
        _ => return value.to_string().eq_ignore_ascii_case(text),
    };
    parsed.as_ref() == Ok(value)
}

pub(super) fn flag(text: &str) -> Result<SystemValue> {
    match text.to_ascii_uppercase().as_str() {
        "1" | "ON" | "TRUE" => Ok(SystemValue::Flag(true)),
        "0" | "OFF" | "FALSE" => Ok(SystemValue::Flag(false)),
        _ => Err(takes("ON or OFF")),
    }
}

pub(super) fn number<const MIN: u64, const MAX: u64>(text: &str) -> Result<SystemValue> {
    let number = text.parse().ok().filter(|number| (MIN..=MAX).contains(number));
    number
        .map(SystemValue::Number)
        .ok_or_else(|| takes(format!("a whole number from {MIN} to {MAX}")))
}

pub(super) fn real(text: &str) -> Result<SystemValue> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.map(SystemValue::Real).ok_or_else(|| takes("a number, 0 or more"))
}

pub(super) fn one_of(text: &str, choices: &[&'static str]) -> Result<SystemValue> {
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    found.map(|choice| SystemValue::text(choice)).ok_or_else(|| takes(choices.join(" or ")))
}

pub(super) fn engine(text: &str) -> Result<SystemValue> {
    one_of(text, &["InnoDB", "MyISAM", "MEMORY", "CSV", "ARCHIVE", "BLACKHOLE", "MRG_MYISAM"])
}

/// Whether statements may be in this character set. Under `binary`, MySQL takes every literal for
/// bytes, and cannot evaluate the JSON paths and patterns that the proxy adds to a query.
pub(super) fn is_spoken(charset: Charset) -> bool {
    charset != Charset::Binary
}

pub(super) fn any_charset(text: &str) -> Result<SystemValue> {
    let by_id = || Some(Collation::with_id(text.parse().ok()?)?.charset);
    let found = Charset::named(text).or_else(by_id);
    found.map(SystemValue::Charset).ok_or_else(|| Kind::UnknownCharset.error(CHARSETS))
}

pub(super) fn charset(text: &str) -> Result<SystemValue> {
    match any_charset(text)? {
        SystemValue::Charset(charset) if is_spoken(charset) => Ok(SystemValue::Charset(charset)),
        _ => Err(Kind::UnknownCharset.error(CHARSETS)),
    }
}

pub(super) fn collation(text: &str) -> Result<SystemValue> {
    let found = Collation::named(text).or_else(|| Collation::with_id(text.parse().ok()?));
    let found = found.filter(|collation| is_spoken(collation.charset)).map(SystemValue::Collation);
    found.ok_or_else(|| takes("a collation that SHOW COLLATION lists, other than binary"))
}

pub(super) fn locale(text: &str) -> Result<SystemValue> {
    let found = LOCALES.split(' ').find(|locale| locale.eq_ignore_ascii_case(text));
    found.map(SystemValue::text).ok_or_else(|| takes("one of MySQL's locales, such as 'en_US'"))
}

/// Each read sees what the shards have committed by then, so no stricter level can be promised.
/// [`REPEATABLE_READ`] passes all the same: drivers ask for it unbidden, as it is MySQL's default.
pub(super) fn isolation(text: &str) -> Result<SystemValue> {
    match text.to_ascii_uppercase().replace(' ', "-").as_str() {
        "0" | "READ-UNCOMMITTED" => Ok(SystemValue::text("READ-UNCOMMITTED")),
        "1" | "READ-COMMITTED" => Ok(SystemValue::text("READ-COMMITTED")),
        "2" | "REPEATABLE-READ" => Ok(SystemValue::text(REPEATABLE_READ)),
        "3" | "SERIALIZABLE" => Err(Kind::NotSupported.error(NO_SNAPSHOT)),
        _ => Err(takes("READ-COMMITTED")),
    }
}

/// A named zone is refused, since the server that evaluates a query may have no zone tables.
pub(super) fn time_zone(text: &str) -> Result<SystemValue> {
    if let Some(name) = ["SYSTEM", "UTC"].into_iter().find(|name| name.eq_ignore_ascii_case(text)) {
        return Ok(SystemValue::text(name));
    }
    let offset = || {
        let (sign, rest) = text.split_at_checked(1)?;
        let (hours, minutes) = rest.split_once(':')?;
        let digits = |part: &str| part.parse::<u8>().ok().filter(|_| !part.starts_with('+'));
        let (hours, minutes) = (digits(hours)?, digits(minutes).filter(|&minutes| minutes < 60)?);
        let sign = match (sign, (hours, minutes)) {
            ("+", offset) if offset <= (14, 0) => '+',
            ("-", (0, 0)) => '+',
            ("-", (..14, _)) => '-',
            _ => return None,
        };
        Some(SystemValue::Text(format!("{sign}{hours:02}:{minutes:02}").into()))
    };
    offset().ok_or_else(|| takes("'UTC', or an offset from '-13:59' to '+14:00'"))
}

pub(super) fn sql_mode(text: &str) -> Result<SystemValue> {
    let text = if text == "0" { String::new() } else { text.trim_end().to_ascii_uppercase() };
    let given = || text.split(',').filter(|mode| !mode.is_empty());
    if let Some(mode) = given().find(|mode| PARSING_MODES.contains(mode)) {
        let why = format!("vrproxy does not support {mode}, which changes how SQL is parsed.");
        return Err(Kind::NotSupported.error(why));
    }
    if let Some(mode) = given().find(|mode| !MODES.contains(mode)) {
        return Err(Kind::BadVariableValue.error(format!("'{}' is no SQL mode.", excerpt(mode))));
    }
    let is_on = |mode: &&str| {
        given().any(|given| given == *mode || given == "TRADITIONAL" && TRADITIONAL.contains(mode))
    };
    Ok(SystemValue::Text(MODES.into_iter().filter(is_on).collect::<Vec<_>>().join(",").into()))
}
