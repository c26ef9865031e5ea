//! One running sandbox, and a command's place in it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::os::Confinement;
use super::policy::Policy;
use super::view::Views;
use super::{Sandbox, environment};
use crate::process::{Enclosure, Invocation};
use crate::shell::Variables;

pub struct Instance {
    pub confinement: Confinement,
    /// Its views stay as they were at the start. The rest is kept up to date.
    policy: Mutex<Arc<Policy>>,
    /// The covers of an ordinary command.
    covers: Mutex<Arc<Views>>,
    variables: Variables,
    _proxy: AbortOnDropHandle<()>,
}

impl Instance {
    /// Starts a sandbox, and returns it once it has proved itself.
    pub async fn start(policy: Policy, sandbox: &Sandbox) -> io::Result<Arc<Self>> {
        let policy = Arc::new(policy);
        let scratch = &sandbox.surroundings.scratch;
        scratch.folder();
        #[cfg(unix)]
        let canaries = super::proof::Canaries::lay_out(&policy)?;
        let (host, network) = (sandbox.surroundings.exports.host(), sandbox.network.clone());
        let (confinement, proxy) =
            Confinement::start(policy.clone(), scratch, host, sandbox.secret_variables(), network.clone())
                .await?;
        let variables = environment::variables(proxy.local_addr()?.port(), &confinement.temporary_folder());
        let instance = Arc::new(Self {
            confinement,
            policy: policy.clone().into(),
            covers: Mutex::default(),
            variables,
            _proxy: network.serve_proxy(proxy),
        });
        instance.set_covers(policy.covers.clone())?;
        #[cfg(unix)]
        canaries.test(Pass::new(instance.clone(), None, ()), &policy, scratch.spawner()).await?;
        Ok(instance)
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// Takes all of `policy` but its views, which cannot change.
    pub fn update(&self, mut policy: Policy) {
        let mut own = self.policy.lock();
        policy.views = own.views.clone();
        *own = Arc::new(policy);
    }

    pub fn covers(&self) -> Arc<Views> {
        self.covers.lock().clone()
    }

    pub fn set_covers(&self, covers: Views) -> io::Result<()> {
        *self.covers.lock() = Arc::new(covers);
        self.check_covers()
    }

    pub fn check_covers(&self) -> io::Result<()> {
        self.confinement.cover(&self.policy(), &self.covers())
    }
}

/// One command's place in the sandbox, which it holds until its last process has ended.
pub struct Pass {
    /// Dropped before the instance, so that whatever follows the command's end still has its sandbox.
    _stay: Box<dyn Send + Sync>,
    instance: Arc<Instance>,
    /// Set if the command may do more than the rest.
    own_covers: Option<Views>,
}

impl Pass {
    pub(super) fn new(
        instance: Arc<Instance>,
        own_covers: Option<Views>,
        stay: impl Send + Sync + 'static,
    ) -> Self {
        Self { _stay: Box::new(stay), instance, own_covers }
    }

    /// Makes `invocation` one for the sandbox, and returns the enclosure to start it in.
    pub fn admit(self, invocation: &mut Invocation) -> Arc<dyn Enclosure> {
        let instance = &self.instance;
        invocation.env.extend(instance.variables.iter().cloned());
        instance.confinement.adapt(
            invocation,
            &instance.policy(),
            self.own_covers.as_ref().unwrap_or(&instance.covers()),
        );
        Arc::new(self)
    }
}

impl Enclosure for Pass {
    fn devices(&self) -> PathBuf {
        self.instance.confinement.devices()
    }

    #[cfg(target_os = "linux")]
    fn launch(
        &self,
        invocation: &Invocation,
        streams: crate::process::Streams,
        mark: crate::process::Mark,
    ) -> io::Result<crate::process::Launched> {
        let policy = self.instance.policy();
        self.instance.confinement.launch(
            invocation,
            streams,
            mark,
            self.own_covers.as_ref().map(|covers| (&*policy, covers)),
        )
    }
}
