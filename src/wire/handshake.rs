//! The packets of a login.

use bytes::BufMut;
use opensrv_mysql::{CapabilityFlags as Capabilities, StatusFlags};

use super::SERVER_VERSION;
use super::codec::{Put, Reader};
use super::password::{Plugin, Salt};
use crate::error::{Result, bail};
use crate::row::UTF8MB4;

/// Tells a client of `caching_sha2_password` that its token was enough.
pub(super) const FAST_PATH: &[u8] = &[0x01, 0x03];

/// What the proxy can do. Leaving out deprecated EOF, session tracking and query attributes leaves
/// one layout for every packet.
pub(super) fn offer(tls: bool) -> Capabilities {
    let mut offer = Capabilities::CLIENT_LONG_PASSWORD
        | Capabilities::CLIENT_FOUND_ROWS
        | Capabilities::CLIENT_LONG_FLAG
        | Capabilities::CLIENT_CONNECT_WITH_DB
        | Capabilities::CLIENT_PROTOCOL_41
        | Capabilities::CLIENT_INTERACTIVE
        | Capabilities::CLIENT_TRANSACTIONS
        | Capabilities::CLIENT_SECURE_CONNECTION
        | Capabilities::CLIENT_MULTI_STATEMENTS
        | Capabilities::CLIENT_MULTI_RESULTS
        | Capabilities::CLIENT_PS_MULTI_RESULTS
        | Capabilities::CLIENT_PLUGIN_AUTH
        | Capabilities::CLIENT_CONNECT_ATTRS
        | Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA;
    offer.set(Capabilities::CLIENT_SSL, tls);
    offer
}

pub(super) fn greeting(connection_id: u32, salt: &Salt, offer: Capabilities) -> Vec<u8> {
    let offer = offer.bits().to_le_bytes();
    let mut packet = vec![10]; // The protocol's version.
    packet.put_terminated(SERVER_VERSION.as_bytes());
    packet.put_u32_le(connection_id);
    packet.put_terminated(&salt[..8]);
    packet.put_slice(&offer[..2]);
    packet.put_u8(UTF8MB4 as u8);
    packet.put_u16_le(StatusFlags::SERVER_STATUS_AUTOCOMMIT.bits());
    packet.put_slice(&offer[2..]);
    packet.put_u8(salt.len() as u8 + 1);
    packet.put_bytes(0, 10);
    packet.put_terminated(&salt[8..]);
    packet.put_terminated(Plugin::CachingSha2.name());
    packet
}

/// Asks the client to start over with this plugin and salt.
pub(super) fn switch(plugin: Plugin, salt: &Salt) -> Vec<u8> {
    let mut packet = vec![0xfe];
    packet.put_terminated(plugin.name());
    packet.put_terminated(salt);
    packet
}

/// Whether the answer to the greeting asks for TLS, and leaves the rest for later.
pub(super) fn asks_for_tls(packet: &[u8]) -> bool {
    Reader(packet).u32().is_ok_and(|flags| flags & Capabilities::CLIENT_SSL.bits() != 0)
}

/// Who a client says it is.
#[derive(Debug)]
pub(super) struct Claim {
    /// Those that both sides have: the mysql CLI claims others unasked, and then does not use them.
    pub capabilities: Capabilities,
    pub collation: u16,
    pub user: String,
    pub database: Option<String>,
    /// The client's own if the proxy has that, or else one that the client is likely to have.
    pub plugin: Plugin,
    /// `None` until the client has answered a challenge with that plugin.
    pub token: Option<Vec<u8>>,
}

impl Claim {
    /// Reads the answer to the greeting.
    pub fn parse(packet: &[u8], offer: Capabilities) -> Result<Self> {
        let mut reader = Reader(packet);
        let capabilities = Capabilities::from_bits_truncate(reader.u32()?) & offer;
        let modern = Capabilities::CLIENT_PROTOCOL_41 | Capabilities::CLIENT_SECURE_CONNECTION;
        if !capabilities.contains(modern) {
            bail!(BadHandshake, "The client must speak the protocol of MySQL 4.1 or later.");
        }
        reader.u32()?; // The largest packet that the client takes.
        let collation = reader.u8()?.into();
        reader.bytes(23)?;
        let user = name(&mut reader).unwrap_or_default();
        let token = if capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            reader.string()?.to_vec()
        } else {
            reader.short_string()?.to_vec()
        };
        let with_database = capabilities.contains(Capabilities::CLIENT_CONNECT_WITH_DB);
        let database = if with_database { name(&mut reader) } else { None };
        let (plugin, token) = if capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH) {
            let named = reader.terminated();
            let plugin = Plugin::for_client_of(named);
            // For another plugin than the greeting's, libmysqlclient awaits a switch with no token.
            let awaits_switch = plugin == Plugin::Native && token.is_empty();
            (plugin, (plugin.name() == named && !awaits_switch).then_some(token))
        } else {
            (Plugin::Native, Some(token))
        };
        Ok(Self { capabilities, collation, user, database, plugin, token })
    }

    /// Reads the body of a `COM_CHANGE_USER` from the client that made this claim. The token in it
    /// answers an old salt, and so could be a replay.
    pub fn parse_change(&self, body: &[u8]) -> Result<Self> {
        let (mut reader, capabilities) = (Reader(body), self.capabilities);
        if !capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH) {
            bail!(BadHandshake, "To change user, a client must support authentication plugins.");
        }
        let user = name(&mut reader).unwrap_or_default();
        reader.short_string()?;
        let database = name(&mut reader);
        let collation = if reader.is_empty() { self.collation } else { reader.u16()? };
        let plugin = Plugin::for_client_of(reader.terminated());
        Ok(Self { capabilities, collation, user, database, plugin, token: None })
    }
}

fn name(reader: &mut Reader) -> Option<String> {
    let name = reader.terminated();
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}
