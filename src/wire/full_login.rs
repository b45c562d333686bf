//! The full login of `caching_sha2_password`, in which the client sends its password itself.
//!
//! It follows a fast proof that is wrong, since some drivers compute every one wrongly and rely on
//! this. The password comes under TLS, or else encrypted for this process's RSA key.

use std::sync::LazyLock;

use rsa::PrivateKey;
use rsa::pkcs8::{EncodePublicKey, LineEnding};
use secrecy::SecretSlice;
use sha1::Sha1;
use tokio::sync::Mutex;

use super::login::receive;
use super::password::Salt;
use super::transport::{Disconnect, Transport};

/// The header of a packet from the server's side of a plugin.
const MORE_DATA: u8 = 0x01;
const PERFORM_FULL_AUTHENTICATION: u8 = 0x04;
const REQUEST_PUBLIC_KEY: u8 = 0x02;
/// As MySQL's own key.
const KEY_BITS: usize = 2048;

/// Asks a client on an encrypted connection for its password. `None` if it sends something else.
pub(super) async fn over_tls(
    transport: &mut Transport,
) -> Result<Option<SecretSlice<u8>>, Disconnect> {
    Ok(terminated(ask(transport, &[PERFORM_FULL_AUTHENTICATION]).await?))
}

/// The same on a plain connection, where a password in the clear is not taken.
pub(super) async fn with_rsa(
    transport: &mut Transport,
    salt: &Salt,
) -> Result<Option<SecretSlice<u8>>, Disconnect> {
    // The key is in no file, so a client that does not ask for it cannot have it.
    if ask(transport, &[PERFORM_FULL_AUTHENTICATION]).await? != [REQUEST_PUBLIC_KEY] {
        return Ok(None);
    }
    let public = with_key(|key| key.to_public_key().to_public_key_pem(LineEnding::LF).ok()).await;
    let public = public.ok_or_else(|| Disconnect::because("there is no RSA key"))?;
    let encrypted = ask(transport, public.as_bytes()).await?;
    let salted = with_key(move |key| key.oaep_decrypt::<Sha1>(&encrypted).ok()).await;
    Ok(salted.and_then(|mut bytes| {
        bytes.iter_mut().zip(salt.iter().cycle()).for_each(|(byte, salt)| *byte ^= salt);
        terminated(bytes)
    }))
}

async fn ask(transport: &mut Transport, data: &[u8]) -> Result<Vec<u8>, Disconnect> {
    transport.send_buffer.push(&[&[MORE_DATA], data].concat());
    transport.flush().await?;
    receive(transport).await
}

fn terminated(mut bytes: Vec<u8>) -> Option<SecretSlice<u8>> {
    (bytes.pop() == Some(0)).then(|| bytes.into())
}

/// Works with the key, which is made when it is first needed. Anyone may cause such work, so it
/// gets one thread, and none that serves clients.
async fn with_key<T: Send + 'static>(
    work: impl FnOnce(&PrivateKey) -> Option<T> + Send + 'static,
) -> Option<T> {
    static KEY: Mutex<LazyLock<Option<PrivateKey>>> =
        Mutex::const_new(LazyLock::new(|| PrivateKey::new(&mut rand::rng(), KEY_BITS).ok()));
    let key = KEY.lock().await;
    tokio::task::spawn_blocking(move || work(key.as_ref()?)).await.ok()?
}
