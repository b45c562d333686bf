//! Files on disk: encodings, relative paths, passwords, credentials and certificates.

use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::*;

pub(super) struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }

    /// Writes `NAME.crt` and `NAME.key`, and returns the certificate.
    pub fn certificate(&self, name: &str) -> String {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        self.write(&format!("{name}.crt"), made.cert.pem());
        self.write(&format!("{name}.key"), made.signing_key.serialize_pem());
        made.cert.pem()
    }

    pub fn load(&self, text: &str) -> crate::Result<Config> {
        Config::load(self.write("vrproxy.toml", completed(text)))
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let text = format!("# Zürich\n{}{SHARD}", ACCOUNT.replace("hunter2", "süß"));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.trim_end().into(), windows.clone().into_bytes(), utf16] {
        let config = Config::load(folder.write("c.toml", bytes)).unwrap();
        assert_eq!(config.mysql.password.expose_secret(), "süß");
        assert_eq!(shards(&config), shards(&accepted(SHARD)));
    }
    assert_fault(Config::parse(&windows.replace("tablet", "tablt")), 8, "Did you mean `tablet`?");
    let latin1 = folder.write("c.toml", b"[mysql]\npassword = 'hunter2\xfc'");
    assert_fault(Config::load(latin1), 2, "not UTF-8");
}

#[test]
fn a_missing_file_is_named() {
    let error = Config::load("absent.toml").unwrap_err();
    assert!(error.message().starts_with("absent.toml: No such file"), "{error}");
}

#[test]
fn paths_start_from_the_file() {
    let folder = Folder::new();
    for (text, name) in [("", "vrproxy.db"), ("journal = 'state/j.db'", "state/j.db")] {
        let JournalLocation::Sqlite(path) = folder.load(text).unwrap().journal else { panic!() };
        assert_eq!(path, folder.0.path().join(name));
    }
}

#[test]
fn every_password_may_be_kept_elsewhere() {
    let folder = Folder::new();
    folder.write("secret", "\u{feff} vrproxy \r\n");
    for (line, password) in
        [("password_file = 'secret'", " vrproxy "), ("password_env = 'CARGO_PKG_NAME'", "vrproxy")]
    {
        let sections = [
            "[[users]]\nname = 'u'\nrole = 'reader'",
            "[mysql]\nuser = 'u'",
            "[journal]\nurl = 'mysql://u@db/j'",
            "[evaluator]\nurl = 'mysql://u@db'",
            "[vitess]\nvtctld = 'v'\nuser = 'u'",
            "[tablets]\nuser = 'u'",
        ];
        let config =
            folder.load(&sections.map(|start| format!("{start}\n{line}\n")).concat()).unwrap();
        let JournalLocation::Mysql { server: journal, .. } = config.journal else { panic!() };
        let TopologySource::Vtctld { grpc: vtctld, .. } = config.topology else { panic!() };
        for found in [
            &config.users[0].password,
            &config.mysql.password,
            &journal.account.password,
            &config.evaluator.unwrap().account.password,
            &vtctld.credentials.unwrap().1,
            &config.tablets.credentials.unwrap().1,
        ] {
            assert_eq!(found.expose_secret(), password);
        }
    }
    for (contents, cause) in [("\n", "is empty"), ("hunter2\nmore", "more than one line")] {
        folder.write("secret", contents);
        assert_fault(folder.load("[mysql]\nuser = 'u'\npassword_file = 'secret'"), 3, cause);
    }
}

#[test]
fn vitess_s_credentials_file_is_read() {
    let folder = Folder::new();
    let text = "[tablets]\ncredentials_file = 'creds.json'";
    folder.write("creds.json", r#"{"Username": "vt", "password": "hunter2"}"#);
    let (user, password) = folder.load(text).unwrap().tablets.credentials.unwrap();
    assert_eq!((&*user, password.expose_secret()), ("vt", "hunter2"));
    assert_fault(folder.load(&format!("{text}\npassword = 'x'")), 3, "exclude each other");
    folder.write("creds.json", r#"[{"Username": "vt", "Password": "hunter2"}]"#);
    assert_fault(folder.load(text), 2, "a client's file");
    folder.write("creds.json", "{\n\"Password\": hunter2}");
    assert_fault(folder.load(text), 2, "not JSON, at its line 2");
}

#[test]
fn each_peer_has_its_own_tls() {
    let folder = Folder::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| folder.certificate(name));
    let text = "listen = ':1'\n[tls]\ncert = 'a.crt'\nkey = 'a.key'\n\
                [vitess]\nvtctld = 'v'\ntls.ca = 'a.crt'\n\
                [tablets.tls]\nca = 'b.crt'\ncert = 'c.crt'\nkey = 'c.key'\nserver_name = 'b'\n\
                [mysql.tls]\nca = 'c.crt'";
    let config = folder.load(text).unwrap();
    let (listener, tablets) = (config.tls.unwrap(), config.tablets.tls.unwrap());
    let TopologySource::Vtctld { grpc: Grpc { tls: Some(vtctld), .. }, .. } = config.topology
    else {
        panic!()
    };
    assert_eq!((&listener.identity.certificate, listener.required), (&a, true));
    assert_eq!((vtctld.ca, vtctld.identity.is_some(), vtctld.server_name), (a, false, None));
    assert_eq!((tablets.ca, tablets.server_name.as_deref()), (b, Some("b")));
    assert_eq!(tablets.identity.unwrap().certificate, c);
    assert_eq!(config.mysql.tls.unwrap().ca, c);
}

#[test]
fn certificates_read_the_same_however_they_were_saved() {
    use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
    let folder = Folder::new();
    let [a, b] = ["a", "b"].map(|name| folder.certificate(name));
    let read = |bytes: &[u8]| {
        folder.write("ca.pem", bytes);
        let ca = folder.load("[mysql.tls]\nca = 'ca.pem'").unwrap().mysql.tls.unwrap().ca;
        CertificateDer::pem_slice_iter(ca.as_bytes()).map(Result::unwrap).collect::<Vec<_>>()
    };
    let clean = read(format!("{a}{b}").as_bytes());
    assert_eq!(clean.len(), 2);
    let windows = format!("\u{feff}{a}{b}").replace('\n', "\r\n");
    for bytes in [
        format!("{a}\0{b}\0").into_bytes(),
        [b"subject=Z\xfcrich\n", a.as_bytes(), b.as_bytes()].concat(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_eq!(read(&bytes), clean);
    }
}

#[test]
fn a_certificate_that_cannot_work_is_refused_at_once() {
    let folder = Folder::new();
    folder.certificate("a");
    folder.certificate("b");
    folder.write("binary.crt", b"\x30\x82\x00\xff");
    folder.write("junk.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (text, line, cause) in [
        ("[tls]\ncert = 'a.crt'\nkey = 'b.key'", 3, "is not the key of `cert` on line 2"),
        ("[tls]\ncert = 'a.key'\nkey = 'a.key'", 2, "no valid certificate"),
        ("[tls]\ncert = 'a.crt'\nkey = 'a.crt'", 3, "no unencrypted private key"),
        ("[tls]\ncert = 'junk.crt'\nkey = 'a.key'", 2, "TLS cannot use"),
        ("[tls]\ncert = 'absent'\nkey = 'a.key'", 2, "A relative path starts from /"),
        ("[tablets.tls]\nca = 'junk.crt'", 2, "TLS cannot use"),
        ("[tablets.tls]\nca = 'a.crt'\ncert = 'a.crt'", 1, "needs `key`"),
        ("[tablets.tls]\nca = 'a.crt'\nserver_name = 'a:1'", 3, "with no port"),
        ("[tablets.tls]\nca = 'binary.crt'", 2, "no valid certificate in PEM form"),
        ("[tablets.tls]\nca = 'a.crt'\nmode = 'VERIFY_CA'", 3, "It belongs under [mysql.tls]"),
        ("[mysql.tls]\nca = 'a.crt'\nmode = 'REQUIRED'", 3, "VERIFY_IDENTITY or VERIFY_CA"),
        ("[mysql.tls]\nca = 'a.crt'\nmode = 'verify_ca'\nserver_name = 'a'", 3, "Keep one"),
    ] {
        assert_fault(folder.load(text), line, cause);
    }
}
