//! The packets of a login.

use mysql_common::constants::{CapabilityFlags as Capabilities, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthSwitchRequest, HandshakePacket};

use super::SERVER_VERSION;
use super::codec::{required, serialize};
use super::password::{Plugin, Salt};
use crate::error::{Result, bail};
use crate::row::UTF8MB4;

const PROTOCOL_VERSION: u8 = 10;
/// Tells a client of `caching_sha2_password` that its token was enough.
pub(super) const FAST_AUTH_SUCCESS: &[u8] = &[0x01, 0x03];

/// The capabilities in the greeting. Session tracking and query attributes are left out: they
/// change the layout of packets, and drivers do without them.
pub(super) fn offer(tls: bool) -> Capabilities {
    let mut offer = Capabilities::CLIENT_LONG_PASSWORD
        | Capabilities::CLIENT_FOUND_ROWS
        | Capabilities::CLIENT_LONG_FLAG
        | Capabilities::CLIENT_CONNECT_WITH_DB
        | Capabilities::CLIENT_COMPRESS
        | Capabilities::CLIENT_PROTOCOL_41
        | Capabilities::CLIENT_INTERACTIVE
        | Capabilities::CLIENT_TRANSACTIONS
        | Capabilities::CLIENT_SECURE_CONNECTION
        | Capabilities::CLIENT_MULTI_STATEMENTS
        | Capabilities::CLIENT_MULTI_RESULTS
        | Capabilities::CLIENT_PS_MULTI_RESULTS
        | Capabilities::CLIENT_PLUGIN_AUTH
        | Capabilities::CLIENT_CONNECT_ATTRS
        | Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
        | Capabilities::CLIENT_DEPRECATE_EOF;
    offer.set(Capabilities::CLIENT_SSL, tls);
    offer
}

pub(super) fn greeting(connection_id: u32, salt: &Salt, offer: Capabilities) -> Vec<u8> {
    let (first, rest) = (std::array::from_fn(|at| salt[at]), [&salt[8..], b"\0"].concat());
    serialize(&HandshakePacket::new(
        PROTOCOL_VERSION,
        SERVER_VERSION.as_bytes(),
        connection_id,
        first,
        Some(rest),
        offer,
        UTF8MB4 as u8,
        StatusFlags::SERVER_STATUS_AUTOCOMMIT,
        Some(Plugin::CachingSha2.name()),
    ))
}

/// Asks the client to authenticate again with this plugin and salt.
pub(super) fn auth_switch(plugin: Plugin, salt: &Salt) -> Vec<u8> {
    serialize(&AuthSwitchRequest::new(plugin.name(), [&salt[..], b"\0"].concat()))
}

/// Whether the answer to the greeting asks for TLS, and leaves the rest for later.
pub(super) fn asks_for_tls(packet: &[u8]) -> bool {
    ParseBuf(packet)
        .checked_eat_u32_le()
        .is_some_and(|flags| flags & Capabilities::CLIENT_SSL.bits() != 0)
}

/// What a client sends to log in or to change user. mysql_common's parser is not used, because it
/// goes by the client's capabilities even where the server did not offer them.
#[derive(Debug)]
pub(super) struct HandshakeResponse {
    /// The capabilities that both sides have. The mysql CLI claims others, and does not use them.
    pub capabilities: Capabilities,
    pub collation: u16,
    pub user: String,
    pub database: Option<String>,
    /// The plugin that the client named if it is supported, or else the one to switch to.
    pub plugin: Plugin,
    /// `None` until the client has answered a challenge with that plugin.
    pub token: Option<Vec<u8>>,
}

impl HandshakeResponse {
    /// Reads the answer to the greeting.
    pub fn parse(packet: &[u8], offer: Capabilities) -> Result<Self> {
        let mut fields = ParseBuf(packet);
        let capabilities =
            Capabilities::from_bits_truncate(required(fields.checked_eat_u32_le())?) & offer;
        let modern = Capabilities::CLIENT_PROTOCOL_41 | Capabilities::CLIENT_SECURE_CONNECTION;
        if !capabilities.contains(modern) {
            bail!(BadHandshake, "The client must speak the protocol of MySQL 4.1 or later.");
        }
        required(fields.checked_eat_u32_le())?; // The largest packet that the client takes.
        let collation = required(fields.checked_eat_u8())?.into();
        required(fields.checked_eat(23))?; // Reserved.
        let user = name(&mut fields).unwrap_or_default();
        let token = if capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            required(fields.checked_eat_lenenc_str())?.to_vec()
        } else {
            required(fields.checked_eat_u8_str())?.to_vec()
        };
        let with_database = capabilities.contains(Capabilities::CLIENT_CONNECT_WITH_DB);
        let database = if with_database { name(&mut fields) } else { None };
        let (plugin, token) = if capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH) {
            let named = fields.eat_null_str();
            let plugin = Plugin::for_client_of(named);
            // For another plugin than the greeting's, libmysqlclient awaits a switch with no token.
            let awaits_switch = plugin == Plugin::Native && token.is_empty();
            (plugin, (plugin.name() == named && !awaits_switch).then_some(token))
        } else {
            (Plugin::Native, Some(token))
        };
        Ok(Self { capabilities, collation, user, database, plugin, token })
    }

    /// Reads the body of a `COM_CHANGE_USER` from the same client. The token in it is ignored: it
    /// answers an old salt, and so could be a replay.
    pub fn parse_change_user(&self, body: &[u8]) -> Result<Self> {
        let (mut fields, capabilities) = (ParseBuf(body), self.capabilities);
        if !capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH) {
            bail!(BadHandshake, "To change user, a client must support authentication plugins.");
        }
        let user = name(&mut fields).unwrap_or_default();
        required(fields.checked_eat_u8_str())?;
        let database = name(&mut fields);
        let collation =
            if fields.is_empty() { self.collation } else { required(fields.checked_eat_u16_le())? };
        let plugin = Plugin::for_client_of(fields.eat_null_str());
        Ok(Self { capabilities, collation, user, database, plugin, token: None })
    }
}

fn name(fields: &mut ParseBuf) -> Option<String> {
    let name = fields.eat_null_str();
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}
