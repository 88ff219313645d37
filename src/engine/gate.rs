//! Gates: a check or an approval, bound to the revision that it saw.

use anyhow::Result;

use super::{command::needs_of, effect::Effect, job::Listen, run::Run};
use crate::{
    model::{Answer, Deadlines, Exec, Gate, GateAnswer, Hash, Limit, Receipt, WaitKind, list},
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
        let answer = GateAnswer { definition: definition_hash(gate), ..GateAnswer::default() };
        match gate {
            Gate::Check(exec, deadlines) => self.check(name, exec, *deadlines, answer).await,
            Gate::Approval(question) => self.approval(question, answer).await,
        }
    }

    async fn check(&self, name: &str, exec: &Exec, deadlines: Deadlines, mut answer: GateAnswer) -> Result<Receipt> {
        let (run, _slot) = (&self.run, self.slot(&[Limit::Time]).await?);
        self.announce()?;
        let before = run.revision(self.tree().await?).await?;
        let mut lease = self.lease(needs_of(exec), true, false).await?;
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
