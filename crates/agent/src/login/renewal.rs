//! Renewing a login before its agents would. They take no lock, so each would spend the same refresh token.

use std::io;
use std::time::Duration;

use agentcore_gateway::Outbound;
use serde_json::{Value, json};

use super::{Lock, Stored, WRITING_TIME, replace, tokens};
use crate::backend::Renewal;

/// Well before [`tokens::AGENTS_LEAD`], which leaves time for several tries.
pub(super) const LEAD: Duration = Duration::from_secs(15 * 60);
const PATIENCE: Duration = Duration::from_secs(20);

impl Stored {
    /// Renews the login, unless another supervisor or an agent whose turn it is has done so first.
    pub(super) fn renew(&self, how: &Renewal, outbound: &Outbound) -> io::Result<()> {
        let _turn = Lock::exclusive(self.lock_file("turn")?)?;
        let lock = self.lock()?;
        let mut login = self.reconcile(&lock, WRITING_TIME)?;
        if !tokens::expires_within(&self.format, &login, LEAD) {
            return Ok(());
        }
        let token = login.pointer(how.holder).map(|tokens| &tokens["refresh_token"]);
        let asked = json!({"client_id": how.client_id, "grant_type": "refresh_token", "refresh_token": token});
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(async {
            tokio::time::timeout(PATIENCE, outbound.post_json(how.url, &asked)).await
        })??;
        take_tokens(how, &mut login, &answer);
        replace(&self.source, &login)?;
        self.reconcile(&lock, WRITING_TIME).map(drop)
    }
}

/// An answer may leave out a token, which then stays as it is.
fn take_tokens(how: &Renewal, login: &mut Value, answer: &Value) {
    for name in ["access_token", "refresh_token", "id_token"] {
        if let Some(old) = login.pointer_mut(&format!("{}/{name}", how.holder))
            && tokens::is_token(&answer[name])
        {
            old.clone_from(&answer[name]);
        }
    }
    if let Some(time) = login.pointer_mut(how.renewed_at) {
        *time = json!(jiff::Timestamp::now());
    }
}
