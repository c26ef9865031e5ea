//! Windows has no sandbox, so no `Confinement` can exist.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpListener;

use super::network::Network;
use super::policy::Policy;
use super::view::Views;
use crate::process::{Invocation, Scratch};
use crate::shell::Host;

pub enum Confinement {}

impl Confinement {
    pub async fn start(
        _: Arc<Policy>,
        _: &Scratch,
        _: Arc<Host>,
        _: &[String],
        _: Arc<Network>,
    ) -> io::Result<(Self, TcpListener)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub async fn prepare(&self, _: &Scratch, _: bool) -> io::Result<()> {
        match *self {}
    }

    pub fn adapt(&self, _: &mut Invocation, _: &Policy, _: &Views) {}

    pub fn temporary_folder(&self) -> String {
        match *self {}
    }

    pub fn devices(&self) -> PathBuf {
        match *self {}
    }

    pub async fn stop(&self) {}

    pub fn is_lost(&self) -> bool {
        match *self {}
    }

    pub fn cover(&self, _: &Policy, _: &Views) -> io::Result<()> {
        match *self {}
    }

    pub fn refresh(&self) {}

    pub fn update_ports(&self) {}

    pub fn vanishing_changes(&self, _: bool) -> Vec<PathBuf> {
        match *self {}
    }
}

pub fn remedy(_peri: &Path) -> Option<String> {
    None
}
