//! Takes from a thread, and from every process that it starts, what namespaces alone would leave.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities, set_no_new_privs,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Whether Landlock can refuse Unix sockets that were made outside, as it can from Linux 7.1.
pub fn can_refuse_sockets() -> bool {
    // Lets a test of a debug build see what older kernels get.
    let is_turned_off = cfg!(debug_assertions) && std::env::var_os("PERI_OLD_LANDLOCK").is_some();
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    !is_turned_off && ruleset.handle_access(AccessFs::ResolveUnix).is_ok()
}

pub fn restrict_thread(refuses_sockets: bool) -> io::Result<()> {
    set_no_new_privs(true)?;
    enter_landlock_domain(refuses_sockets).and_then(|()| filter_system_calls()).map_err(io::Error::other)?;
    drop_capabilities()
}

/// With a capability, root could unmount the covers. Async-signal-safe.
pub fn drop_capabilities() -> io::Result<()> {
    // The kernel refuses the numbers past its last capability.
    for bit in 0..64 {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(rustix::io::Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}

/// A domain also forbids mounting, and keeps a process from tracing one of another domain, such as a command that may
/// write `.git`.
fn enter_landlock_domain(refuses_sockets: bool) -> Result<(), Box<dyn Error + Send + Sync>> {
    // The first version of Landlock forbids every move between folders, so there is no domain with that one.
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::SoftRequirement).handle_access(AccessFs::Refer)?;
    if refuses_sockets {
        ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?;
    }
    ruleset.create()?.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?.restrict_self()?;
    Ok(())
}

/// No namespace covers the kernel's keyrings, or the sockets that lead from a virtual machine to its host. io_uring
/// could open such a socket unseen.
fn filter_system_calls() -> Result<(), Box<dyn Error + Send + Sync>> {
    let is_vsock =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    let always = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
    let mut rules = BTreeMap::from(always.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
