//! Applying the steps by which a cluster follows another, is promoted, or gives way.
//!
//! Two rules keep at most one side writable. An attempt is promoted or abandoned, never both, and a fence is lifted
//! only by the token of an attempt that has been abandoned.

use std::sync::Arc;

use quorate_disk::Fault;

use crate::{
    Abandoned, Ancestor, Attempt, Lineage, Machine, Move, Promoted, Promotion, Refusal, Role, Step, Turn,
    refusal::require, revision_after_loss,
};

/// Of those that may have left a fence, and as many of the others, so that no run of those pushes one out.
const REMEMBERED_ATTEMPTS: usize = 64;
/// For the elections that a source may have held out of its standby's sight.
const UNSEEN_TERMS: u64 = 1_000_000;
/// No epoch or term comes near this, and it leaves room to count on.
const HIGHEST_COUNT: u64 = 1 << 62;

impl Machine {
    /// Takes the id and the epoch of the cluster that a restored state came from.
    pub fn descend_from(&mut self, Ancestor { cluster_id, epoch, term, birth }: Ancestor) {
        let lineage = self.edit_lineage();
        (lineage.cluster_id, lineage.epoch) = (cluster_id, epoch.min(HIGHEST_COUNT));
        lineage.term_offset = lineage.term_offset.max(term.min(HIGHEST_COUNT));
        (lineage.lacks_copy, lineage.is_estranged, lineage.source_birth) = (false, false, birth);
    }

    pub(crate) fn take_step(&mut self, step: Step) -> Result<Result<(), Refusal>, Fault> {
        let r#move = step.r#move.ok_or(Fault::Unknown("a step of a promotion"))?;
        if step.turn.is_some_and(|turn| turn != self.lineage.turn) {
            return Ok(Err(Refusal::OutOfTurn));
        }
        let (is_standby, has_copy) = (self.lineage.role() == Role::Standby, !self.lineage.lacks_copy);
        match r#move {
            Move::BeginTurn(Turn { term }) if term >= self.lineage.turn => self.begin_turn(term),
            Move::Follow(epoch) => return Ok(self.follow(epoch)),
            Move::Descend(ancestor) if is_standby && has_copy => self.descend_from(ancestor),
            Move::Estrange(()) if is_standby => self.edit_lineage().is_estranged = true,
            Move::Copy(effects) if is_standby && has_copy => return self.copy(effects),
            Move::BeginSeed(()) if is_standby => {
                self.drop_seed();
                self.seed = Some(Box::new(Self::empty(self.store.folder())?));
            }
            Move::Seed(effects) if let Some(seed) = &mut self.seed => return seed.import(effects),
            Move::FinishSeed(ancestor) => return Ok(self.finish_seed(ancestor)),
            Move::Ask(attempt) => return Ok(self.ask(attempt)),
            Move::Abandon(abandoned) if self.is_attempting(abandoned.token) => self.abandon(abandoned),
            Move::Promote(promotion) if self.is_attempting(promotion.token) => {
                return Ok(self.promote(promotion));
            }
            Move::Announce(()) if let Some(promoted) = self.lineage.promoted => {
                self.edit_lineage().promoted = Some(Promoted { is_announced: true, ..promoted });
            }
            Move::Fence(token) => return Ok(self.fence(token)),
            Move::Unfence(token) => self.unfence(token),
            Move::GiveWay(epoch) => return Ok(self.give_way(epoch)),
            Move::Recover(()) => self.recover(is_standby),
            Move::GainStandby(()) => self.edit_lineage().has_standby = true,
            _ => return Ok(Err(Refusal::OutOfTurn)),
        }
        Ok(Ok(()))
    }

    /// Its files are deleted by the next checkpoint.
    pub(crate) fn drop_seed(&mut self) {
        if let Some(seed) = self.seed.take() {
            self.store.supersede(seed.store);
        }
    }

    fn edit_lineage(&mut self) -> &mut Lineage {
        Arc::make_mut(&mut self.lineage)
    }

    fn is_attempting(&self, token: u64) -> bool {
        self.lineage.attempt.is_some_and(|attempt| attempt.token == token)
    }

    fn begin_turn(&mut self, term: u64) {
        self.drop_seed();
        if term > self.lineage.turn {
            self.edit_lineage().turn = term;
            self.abandon(Abandoned::default());
        }
    }

    fn follow(&mut self, epoch: u64) -> Result<(), Refusal> {
        let is_empty = self.state().is_unused();
        require(is_empty || (self.lineage.epoch + 1..HIGHEST_COUNT).contains(&epoch), Refusal::OutOfTurn)?;
        let lineage = self.edit_lineage();
        lineage.set_role(Role::Standby);
        lineage.lacks_copy |= is_empty;
        lineage.has_standby = false;
        (lineage.fence, lineage.promoted, lineage.rival_epoch) = (0, None, lineage.rival_epoch.max(epoch));
        Ok(())
    }

    fn finish_seed(&mut self, ancestor: Ancestor) -> Result<(), Refusal> {
        let mut seed = self.seed.take().ok_or(Refusal::OutOfTurn)?;
        std::mem::swap(&mut self.store, &mut seed.store);
        self.store.supersede(seed.store);
        self.auth = Arc::new(self.auth.copy(seed.auth.to_copy()));
        (self.leases, self.v2, self.has_new_history) = (seed.leases, seed.v2, true);
        self.descend_from(ancestor);
        Ok(())
    }

    fn ask(&mut self, attempt: Attempt) -> Result<(), Refusal> {
        match self.lineage.role() {
            Role::Standby => require(!self.lineage.lacks_copy, Refusal::NoCopy)?,
            Role::Primary => return Err(Refusal::OutOfTurn),
            Role::Fenced if !attempt.force => return Err(Refusal::Fenced),
            Role::Superseded if !attempt.overrule => return Err(Refusal::Rival),
            Role::Fenced | Role::Superseded => {}
        }
        let is_new = self.lineage.attempt.is_none() && self.lineage.abandonment(attempt.token).is_none();
        require(is_new, Refusal::OutOfTurn)?;
        self.edit_lineage().attempt = Some(attempt);
        Ok(())
    }

    fn abandon(&mut self, how: Abandoned) {
        let lineage = self.edit_lineage();
        if let Some(Attempt { token, .. }) = lineage.attempt.take() {
            let alike = lineage
                .abandoned
                .iter()
                .enumerate()
                .filter(|(_, old)| old.left_no_fence == how.left_no_fence);
            if let Some((oldest, _)) = alike.rev().nth(REMEMBERED_ATTEMPTS - 1) {
                lineage.abandoned.remove(oldest);
            }
            lineage.abandoned.push(Abandoned { token, ..how });
        }
    }

    fn promote(&mut self, Promotion { drained, in_step_unix_ms, .. }: Promotion) -> Result<(), Refusal> {
        let (attempt, revision) =
            (self.lineage.attempt.ok_or(Refusal::OutOfTurn)?, self.store.view().revision());
        let is_lossless = drained == Some(revision.0);
        require(is_lossless || attempt.force, Refusal::OutOfTurn)?;
        require(attempt.overrule || !self.lineage.has_rival(), Refusal::Rival)?;
        self.drop_seed();
        self.leases.restart_all();
        if attempt.force {
            self.jump_to(revision_after_loss(revision, self.unix_ms));
        }
        let lineage = self.edit_lineage();
        // The standby that has fenced this cluster may have been promoted before it went.
        let unseen = u64::from(lineage.role() == Role::Fenced);
        lineage.epoch = 1 + lineage.rival_epoch.max(lineage.epoch + unseen);
        lineage.term_offset += if is_lossless { 0 } else { UNSEEN_TERMS };
        lineage.set_role(Role::Primary);
        (lineage.attempt, lineage.fence, lineage.is_estranged, lineage.source_birth) = (None, 0, false, 0);
        lineage.promoted = Some(Promoted {
            attempt,
            revision: revision.0,
            is_lossless,
            in_step_unix_ms,
            is_announced: false,
        });
        Ok(())
    }

    /// A standby's revisions are its source's, which brings back what was lost.
    fn recover(&mut self, is_standby: bool) {
        self.edit_lineage().term_offset += UNSEEN_TERMS;
        if !is_standby {
            self.leases.restart_all();
            self.jump_to(revision_after_loss(self.store.view().revision(), self.unix_ms));
        }
    }

    fn fence(&mut self, token: u64) -> Result<(), Refusal> {
        if (self.lineage.role(), self.lineage.fence) != (Role::Fenced, token) {
            self.lineage.check_writable()?;
            let lineage = self.edit_lineage();
            lineage.set_role(Role::Fenced);
            lineage.fence = token;
        }
        Ok(())
    }

    fn unfence(&mut self, token: u64) {
        if (self.lineage.role(), self.lineage.fence) == (Role::Fenced, token) {
            self.leases.restart_all();
            self.abandon(Abandoned::default());
            let lineage = self.edit_lineage();
            lineage.set_role(Role::Primary);
            lineage.fence = 0;
        }
    }

    fn give_way(&mut self, epoch: u64) -> Result<(), Refusal> {
        require((self.lineage.epoch + 1..HIGHEST_COUNT).contains(&epoch), Refusal::OutOfTurn)?;
        let lineage = self.edit_lineage();
        if lineage.role() != Role::Standby {
            lineage.set_role(Role::Superseded);
        }
        (lineage.fence, lineage.rival_epoch) = (0, lineage.rival_epoch.max(epoch));
        Ok(())
    }
}
