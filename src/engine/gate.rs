//! Gates: a check or an approval, bound to the revision that it saw.

use std::{collections::HashSet, rc::Rc};

use anyhow::Result;

use super::{changes::landed_change, command::needs_of, effect::Effect, job::Listen, run::Run};
use crate::{
    model::{Answer, Body, Deadlines, Exec, Gate, GateAnswer, Hash, Limit, Receipt, Review, WaitKind, list},
    verify::definition_hash,
    workspace::{Harvest, Policy, Revision, Tree},
};

impl Run {
    pub async fn revision(&self, tree: Tree) -> Result<Revision> {
        let kind = self.views.kind();
        self.blocking(move |workspace| workspace.revision(&tree.base(workspace, kind)?)).await
    }
}

impl Effect {
    pub async fn gate(&self, name: &str, gate: &Gate) -> Result<Receipt> {
        let tainted = self.differs_unseen(gate).await?;
        let answer = GateAnswer { definition: definition_hash(gate), tainted, ..GateAnswer::default() };
        match gate {
            Gate::Check(exec, deadlines) => self.check(name, exec, *deadlines, answer).await,
            Gate::Review(criteria, _) => self.review_gate(criteria, answer).await,
            Gate::Approval(question) => self.approval(question, answer).await,
        }
    }

    /// Whether this is an isolate that the revision does not tell from the run's own tree, though the gate could.
    async fn differs_unseen(&self, gate: &Gate) -> Result<bool> {
        let branch = &self.keyed.branch;
        if Rc::ptr_eq(branch, &self.run.branch) || matches!(gate, Gate::Approval(_)) {
            return Ok(false);
        }
        let (paths, tree, kind) = (branch.unlanded().paths(), branch.tree.borrow().clone(), self.run.views.kind());
        self.run.blocking(move |workspace| workspace.ignores_any(&tree.base(workspace, kind)?, &paths)).await
    }

    /// An isolate's layers may never reach the run's own tree.
    fn has_private_layers(&self, tree: &Tree) -> bool {
        let shared: HashSet<_> = self.run.branch.tree.borrow().builders().into_iter().collect();
        tree.builders().iter().any(|layer| !shared.contains(layer))
    }

    /// A change to an ignored path leaves the revision as it is, but the gate that it overtook proves nothing either.
    pub fn void_if_overtaken(&self, answer: &mut GateAnswer) -> Result<()> {
        let (run, gates) = (&self.run, self.run.gates.borrow());
        let changed = self.changes_before_gate.get().map_or(&[][..], |before| &gates.changed()[before..]);
        if !changed.is_empty() {
            let root = run.branch.tree.borrow().base(&run.workspace, run.views.kind())?;
            if run.workspace.ignores_any(&root, changed)? {
                answer.revision = None;
            }
        }
        Ok(())
    }

    fn note_gates_beginning(&self) {
        self.changes_before_gate.set(Some(self.run.gates.borrow().changed().len()));
    }

    async fn check(&self, name: &str, exec: &Exec, deadlines: Deadlines, mut answer: GateAnswer) -> Result<Receipt> {
        let (run, _slot) = (&self.run, self.slot(&[Limit::Time]).await?);
        self.announce()?;
        self.note_gates_beginning();
        let before = run.revision(self.tree().await?).await?;
        let mut lease = self.lease(needs_of(exec), true).await?;
        let tree = lease.room.view.opened.tree.clone();
        let output = self.run_in(&mut lease.room, exec, deadlines, Listen::Together).await?;
        let (lease, harvest) = self.harvest(lease, Policy { drop_new: true, ..self.policy(&exec.access) }).await?;
        // The kernel may show a job any mix of old and new files when they change beneath its view.
        let steady =
            run.revision(tree.clone()).await? == before && run.workspace.is_still(&lease.room.view.opened.moment);
        // A file that a person changed meanwhile is theirs, not the check's.
        let altered: Vec<_> = harvest
            .out_of_scope
            .iter()
            .chain(&harvest.holding_secrets)
            .filter(|path| !harvest.moved.contains(path))
            .collect();
        answer.ok =
            output.exit.code == 0 && output.exit.stopped.is_none() && !output.exit.overflowed && altered.is_empty();
        answer.revision = (steady && !output.was_cancelled()).then_some(before.hash);
        answer.tainted |= self.keyed.scope.has_layers() || self.has_private_layers(&tree);
        answer.saw_layers = tree.layer_names();
        answer.output = output.stdout;
        if !altered.is_empty() {
            let mut text = output.stdout.map_or(Ok(Vec::new()), |printed| run.store().get(printed))?;
            text.extend(format!("\nThe check changed {}, which a gate may not do.\n", list(&altered)).bytes());
            answer.output = Some(run.store().put(&text)?);
        }
        let sound = steady && altered.is_empty() && output.exit.stopped.is_none();
        let failure = output.exit.cut_short(&format!("the check of gate `{name}`"), deadlines);
        let mut receipt = self.conclude(Answer::Gate(answer), &output, &Harvest::default(), failure)?;
        if sound {
            receipt.layers = self.keep_layer(&lease, harvest).await?;
        }
        self.give_back(lease, false);
        Ok(receipt)
    }

    async fn review_gate(&self, criteria: &str, answer: GateAnswer) -> Result<Receipt> {
        let (run, store, branch) = (&self.run, self.run.store(), &self.keyed.branch);
        // With no change being taken, the revision and the patch are of the same moment.
        let turn = branch.turn.lock().await;
        store.sync().await?;
        self.note_gates_beginning();
        let (mut whole, tree) = (landed_change(store, &run.id)?, branch.tree.borrow().clone());
        whole.append(&branch.unlanded());
        let revision = run.revision(tree).await?.hash;
        drop(turn);
        let review = Review {
            criteria: criteria.into(),
            subject: Body::new(store.put_change(&whole)?.to_string().as_bytes()),
            account: None,
        };
        let bind = |mut receipt: Receipt| {
            if let Answer::Review(review) = std::mem::take(&mut receipt.answer) {
                let mut text = review.text();
                if !review.independent {
                    text += "\n(The reviewer is of an author's model family, since no other could serve.)";
                }
                let (ok, output, revision) =
                    (review.ok, Some(store.put(text.as_bytes())?), receipt.is_ok().then_some(revision));
                let mut answer = GateAnswer { ok, output, revision, review: Some(review), ..answer.clone() };
                // After a crash, a resume takes the answer as it is here.
                self.void_if_overtaken(&mut answer)?;
                receipt.answer = Answer::Gate(answer);
            }
            Ok(receipt)
        };
        self.review(&review, &bind).await
    }

    async fn approval(&self, question: &str, mut answer: GateAnswer) -> Result<Receipt> {
        let tree = self.keyed.branch.tree.borrow().clone();
        let revision = self.run.revision(tree).await?.hash;
        // A yes holds for the revision. After a no, the question can be put again.
        let refusals = self.run.gates.borrow().refusals(answer.definition, revision);
        let subject = Hash::of_parts(&[&answer.definition.0, &revision.0, &refusals.to_le_bytes()]);
        let message = format!("{question} (revision {})", revision.short());
        answer.ok = self.put_to_person(subject, WaitKind::Approval, message, None, None).await? == Some(true.into());
        answer.revision = Some(revision);
        self.announce()?;
        Ok(Answer::Gate(answer).into())
    }
}
