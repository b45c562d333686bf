//! What the configuration keeps elsewhere: passwords, Vitess's credentials and certificates.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, RootCertStore, crypto::ring, sign::CertifiedKey};

use super::table::{Checked, Mistake, Section, TomlTable, TomlValue};
use super::{ClientTls, Grpc, Identity};

const PASSWORD_KEYS: [&str; 3] = ["password", "password_env", "password_file"];

/// Far above a list of thousands of shards, and an end to reading a device.
const LARGEST_FILE: u64 = 16 << 20;

fn read_bytes(path: &Path) -> Checked<Vec<u8>> {
    let unreadable = |cause: io::Error| Mistake { line: None, cause: format!("{cause}.") };
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(unreadable)?;
    if file.take(LARGEST_FILE).read_to_end(&mut bytes).map_err(unreadable)? as u64 == LARGEST_FILE {
        return Err(Mistake { line: None, cause: "the file is larger than 16 MiB.".into() });
    }
    Ok(bytes)
}

/// Reads a text file as editors save it: UTF-8, or what its byte-order mark says.
pub(super) fn read_text(path: &Path) -> Checked<String> {
    let bytes = read_bytes(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_bad = |line: &str| line.contains('\0') || malformed && line.contains('\u{fffd}');
    match text.lines().position(is_bad) {
        None => Ok(text.into_owned()),
        Some(index) => Err(Mistake {
            line: Some(index + 1),
            cause: "the text is not UTF-8. Save the file as UTF-8.".into(),
        }),
    }
}

/// Reads certificates or a key, and leaves it to the PEM parser to judge them.
///
/// MySQL ends each file that it generates with a NUL. Where such files are joined, that would hide
/// the first line of the next, and the parser would pass over it without a word.
fn read_pem(path: &Path) -> Checked<String> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path)?).0.replace('\0', ""))
}

/// The text of the file that a key names.
fn named_file(value: TomlValue, read: fn(&Path) -> Checked<String>) -> Checked<String> {
    if value.verbatim()?.contains("-----BEGIN") {
        return Err(value.fault("takes the path of a file, not its contents."));
    }
    read(&value.path()?).map_err(|Mistake { cause, .. }| {
        let start = match value.text() {
            Ok(path) if Path::new(path).is_relative() => {
                format!(" A relative path starts from {}.", value.folder().display())
            }
            _ => String::new(),
        };
        value.fault(format_args!("names a file that cannot be read: {cause}{start}"))
    })
}

/// The table's `password`, `password_env` or `password_file`.
///
/// An empty variable or file is taken for a secret that failed to arrive, not for "no password".
pub(super) fn optional_password(table: &TomlTable) -> Checked<Option<SecretString>> {
    let Some(value) = table.one_of(&PASSWORD_KEYS)? else { return Ok(None) };
    let (password, holder) = match value.key {
        "password" => return Ok(Some(value.verbatim()?.into())),
        "password_env" => {
            let unset = "names an environment variable that is not set, or is not UTF-8.";
            (std::env::var(value.text()?).map_err(|_| value.fault(unset))?, "a variable")
        }
        _ => (named_file(value, read_text)?, "a file"),
    };
    match password.trim_end_matches(['\r', '\n']) {
        "" => Err(value.fault(format_args!("names {holder} that is empty."))),
        text if text.contains('\n') => {
            Err(value.fault(format_args!("names {holder} with more than one line.")))
        }
        text => Ok(Some(text.into())),
    }
}

pub(super) fn password(table: &TomlTable) -> Checked<SecretString> {
    let missing = || table.fault("needs `password`, `password_env` or `password_file`.");
    optional_password(table)?.ok_or_else(missing)
}

/// How to call a gRPC server, from `[vitess]` or `[tablets]`.
pub(super) fn grpc(table: &TomlTable, tls: &'static Section) -> Checked<Grpc> {
    let password_key =
        table.one_of(&["credentials_file", "password", "password_env", "password_file"])?;
    let credentials = match table.one_of(&["credentials_file", "user"])? {
        Some(file) if file.key == "credentials_file" => Some(credentials_file(file)?),
        Some(user) => Some((user.string()?, password(table)?)),
        None if password_key.is_some() => return Err(table.fault("needs `user`.")),
        None => None,
    };
    if let Some((user, password)) = &credentials {
        let printable = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !printable(user) || !printable(password.expose_secret()) {
            return Err(table.fault("has credentials that gRPC cannot carry: use plain ASCII."));
        }
    }
    Ok(Grpc { tls: client_tls(table, tls)?, credentials })
}

/// The file of Vitess's `--grpc-auth-static-client-creds`. Go matches its keys in any letter case.
fn credentials_file(value: TomlValue) -> Checked<(String, SecretString)> {
    let text = named_file(value, read_text)?;
    let json = serde_json::from_str::<serde_json::Value>(&text).map_err(|error| {
        value.fault(format_args!("names a file that is not JSON, at its line {}.", error.line()))
    })?;
    let field = |name: &str| {
        let mut fields = json.as_object()?.iter();
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str()
    };
    match (field("Username"), field("Password")) {
        (Some(user), Some(password)) => Ok((user.into(), password.into())),
        _ => Err(value.fault(
            r#"must name a client's file, with one {"Username": "...", "Password": "..."}."#,
        )),
    }
}

/// The `tls` section of a table that describes a server.
pub(super) fn client_tls(
    server: &TomlTable,
    section: &'static Section,
) -> Checked<Option<ClientTls>> {
    server.optional("tls", |value| {
        let table = value.table(section)?;
        let identified = table.get("cert").or(table.get("key")).is_some();
        Ok(ClientTls {
            ca: authorities(table.required("ca")?)?,
            identity: identified.then(|| identity(&table)).transpose()?,
            server_name: table.optional("server_name", |name| {
                let invalid = |_| name.fault("must be a host name or an IP address, with no port.");
                ServerName::try_from(name.text()?).map_err(invalid)?;
                name.string()
            })?,
            verifies_name: true,
        })
    })
}

/// The same for a MySQL server, where `mode` may waive the check of the server's name.
pub(super) fn mysql_tls(
    server: &TomlTable,
    section: &'static Section,
) -> Checked<Option<ClientTls>> {
    let Some(mut tls) = client_tls(server, section)? else { return Ok(None) };
    let Some(mode) = server.required("tls")?.table(section)?.get("mode") else {
        return Ok(Some(tls));
    };
    tls.verifies_name = match mode.text()?.to_ascii_uppercase().as_str() {
        "VERIFY_IDENTITY" => true,
        "VERIFY_CA" if tls.server_name.is_none() => false,
        "VERIFY_CA" => {
            return Err(mode.fault("is VERIFY_CA, which checks no `server_name`. Keep one."));
        }
        _ => return Err(mode.fault("must be VERIFY_IDENTITY or VERIFY_CA.")),
    };
    Ok(Some(tls))
}

fn authorities(value: TomlValue) -> Checked<String> {
    let (pem, certificates) = certificates(value)?;
    let mut store = RootCertStore::empty();
    for certificate in certificates {
        store.add(certificate).map_err(|error| unusable(value, &error))?;
    }
    Ok(pem)
}

/// The table's `cert` and `key`, which must belong together.
pub(super) fn identity(table: &TomlTable) -> Checked<Identity> {
    let (cert, key) = (table.required("cert")?, table.required("key")?);
    let (certificate, chain) = certificates(cert)?;
    let pem = named_file(key, read_pem)?;
    let private = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| key.fault("names a file with no unencrypted private key in PEM form."))?;
    let signer = ring::sign::any_supported_type(&private).map_err(|error| unusable(key, &error))?;
    match CertifiedKey::new(chain, signer).keys_match() {
        Ok(()) => Ok(Identity { certificate, key: pem.into() }),
        Err(rustls::Error::InconsistentKeys(_)) => {
            Err(key.fault(format_args!("is not the key of `cert` on line {}.", cert.line())))
        }
        Err(error) => Err(unusable(cert, &error)),
    }
}

fn certificates(value: TomlValue) -> Checked<(String, Vec<CertificateDer<'static>>)> {
    let pem = named_file(value, read_pem)?;
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok((pem, found)),
        _ => Err(value.fault("names a file with no valid certificate in PEM form.")),
    }
}

fn unusable(value: TomlValue, error: &rustls::Error) -> Mistake {
    value.fault(format_args!("names a file that TLS cannot use: {error}."))
}
