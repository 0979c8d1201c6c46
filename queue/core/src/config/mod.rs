//! Where a store is, and how to reach it.

mod credentials;
mod identity;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod secret;
mod store;
#[cfg(any(feature = "amqp", feature = "redis"))]
mod tls;

pub use self::location::{Location, Servers};
#[cfg(feature = "redis")]
pub(crate) use self::location::{Login, Topology};
#[cfg(feature = "postgres")]
pub use self::postgres::Database;
pub use self::secret::Secret;
pub use self::store::{StoreConfig, Tls};
#[cfg(feature = "redis")]
pub(crate) use self::tls::Pem;
#[cfg(any(feature = "amqp", feature = "redis"))]
pub(crate) use self::tls::install_crypto_provider;
