//! Integers, text and the other values that hold no others.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::NonZero;

use cbor4ii::core::types::Bytes;

use super::{Canonical, Encoded, Encoder};

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Canonical for $type {
            #[inline]
            fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
                encoder.scalar(self)
            }
        }
    )*};
}

scalars!(bool, u16, u32, u64, u128, i8, i16, i32, i64, i128, str);

impl Canonical for u8 {
    #[inline]
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        encoder.scalar(self)
    }

    #[inline]
    fn __encode_slice(slice: &[u8], encoder: Encoder<'_>) -> Encoded {
        encoder.scalar(Bytes(slice))
    }
}

encode_as! {
    usize: |n| *n as u64;
    isize: |n| *n as i64;
    char: |c| *c.encode_utf8(&mut [0; 4]);
    String: |text| *text.as_str();
    (): |_unit| [false; 0];
    Ipv4Addr: |ip| ip.octets();
    Ipv6Addr: |ip| ip.octets();
    SocketAddrV4: |socket| (socket.ip(), socket.port());
    SocketAddrV6: |socket| (socket.ip(), socket.port(), socket.flowinfo(), socket.scope_id());
}

macro_rules! non_zero {
    ($($type:ty),*) => {
        encode_as! { $(NonZero<$type>: |n| n.get();)* }
    };
}

non_zero!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl Canonical for IpAddr {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        match self {
            Self::V4(ip) => ip.encode_canonical(encoder),
            Self::V6(ip) => ip.encode_canonical(encoder),
        }
    }
}

impl Canonical for SocketAddr {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        match self {
            Self::V4(socket) => socket.encode_canonical(encoder),
            Self::V6(socket) => socket.encode_canonical(encoder),
        }
    }
}

impl<T: ?Sized> Canonical for PhantomData<T> {
    #[inline]
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        ().encode_canonical(encoder)
    }
}

impl Canonical for Infallible {
    fn encode_canonical(&self, _: Encoder<'_>) -> Encoded {
        match *self {}
    }
}
