//! The proxy through which cells reach the hosts that are granted, and the ports through which the person reaches cells.
//! It checks each connection's name and address, logs it for the session, and swaps secrets for their stand-ins.

mod connection;
mod exchange;
mod ports;
mod proxy;
mod route;
mod scrubber;
mod swap;
mod transfer;

pub use ports::forward_port;
pub use proxy::serve;
