//! Gates: a check or an approval, bound to the revision that it saw.

use std::{collections::HashSet, rc::Rc};

use anyhow::Result;

use super::{
    ask::put_to_person,
    job::{Listen, conclude},
    review,
    view::{self, needs_of},
};
use crate::{
    engine::{
        Effect, Run,
        land::{landed_change, void_if_overtaken},
    },
    model::{Answer, Body, Deadlines, Exec, Gate, GateAnswer, Hash, Limit, Receipt, Review, WaitKind, list},
    verify::definition_hash,
    workspace::{Adopt, Harvest, Policy, Tree},
};

pub async fn run(effect: &Effect, name: &str, gate: &Gate) -> Result<Receipt> {
    let tainted = differs_unseen(effect, gate).await?;
    let answer = GateAnswer { definition: definition_hash(gate), tainted, ..GateAnswer::default() };
    match gate {
        Gate::Check(exec, deadlines) => check(effect, name, exec, *deadlines, answer).await,
        Gate::Review(criteria, _) => review_gate(effect, criteria, answer).await,
        Gate::Approval(question) => approval(effect, question, answer).await,
    }
}

/// Whether this is an isolate that the revision does not tell from the run's own tree, though the gate could.
async fn differs_unseen(effect: &Effect, gate: &Gate) -> Result<bool> {
    let branch = effect.branch();
    if Rc::ptr_eq(branch, effect.run().branch()) || matches!(gate, Gate::Approval(_)) {
        return Ok(false);
    }
    let (paths, tree, kind) = (branch.unlanded().paths(), branch.tree.borrow().clone(), effect.run().views().kind());
    effect.run().blocking(move |workspace| workspace.ignores_any(&tree.base(workspace, kind)?, &paths)).await
}

/// An isolate's layers may never reach the run's own tree.
fn has_private_layers(run: &Run, tree: &Tree) -> bool {
    let shared: HashSet<_> = run.branch().tree.borrow().builders().into_iter().collect();
    tree.builders().iter().any(|layer| !shared.contains(layer))
}

async fn check(
    effect: &Effect,
    name: &str,
    exec: &Exec,
    deadlines: Deadlines,
    mut answer: GateAnswer,
) -> Result<Receipt> {
    let (run, _slot) = (effect.run(), effect.slot(&[Limit::Time]).await?);
    effect.announce()?;
    effect.note_gates_beginning();
    let before = run.views().revision(view::tree(effect).await?).await?;
    let mut lease = view::lease(effect, needs_of(exec), true).await?;
    let tree = lease.room.view.opened.tree.clone();
    let output = view::run_in(effect, &mut lease.room, exec, deadlines, Listen::Together).await?;
    let (lease, harvest) = run
        .views()
        .harvest(lease, Policy { drop_new: true, ..view::policy(effect, &exec.access) }, Adopt::Nothing)
        .await?;
    // The kernel may show a job any mix of old and new files when they change beneath its view.
    let steady =
        run.views().revision(tree.clone()).await? == before && run.workspace().is_still(&lease.room.view.opened.moment);
    // A file that a person changed meanwhile is theirs, not the check's.
    let altered: Vec<_> = harvest
        .out_of_scope
        .iter()
        .chain(&harvest.holding_secrets)
        .filter(|path| !harvest.moved.contains(path))
        .collect();
    answer.ok = output.exit.code == 0 && output.exit.stopped.is_none() && !output.exit.overflowed && altered.is_empty();
    answer.revision = (steady && !output.was_cancelled()).then_some(before.hash);
    answer.tainted |= effect.keyed().scope.has_layers() || has_private_layers(effect.run(), &tree);
    answer.saw_layers = tree.layer_names();
    answer.output = output.stdout;
    if !altered.is_empty() {
        let mut text = output.stdout.map_or(Ok(Vec::new()), |printed| run.store().get(printed))?;
        text.extend(format!("\nThe check changed {}, which a gate may not do.\n", list(&altered)).bytes());
        answer.output = Some(run.store().put(&text)?);
    }
    let sound = steady && altered.is_empty() && output.exit.stopped.is_none();
    let failure = output.exit.cut_short(&format!("the check of gate `{name}`"), deadlines);
    let mut receipt = conclude(effect, Answer::Gate(answer), &output, &Harvest::default(), failure)?;
    if sound {
        receipt.layers = view::keep_layer(effect, &lease, harvest).await?;
    }
    view::give_back(effect, lease, false);
    Ok(receipt)
}

async fn review_gate(effect: &Effect, criteria: &str, answer: GateAnswer) -> Result<Receipt> {
    let (run, store, branch) = (effect.run(), effect.store(), effect.branch());
    // With no change being taken, the revision and the patch are of the same moment.
    let turn = branch.turn.lock().await;
    store.sync().await?;
    effect.note_gates_beginning();
    let (mut whole, tree) = (landed_change(store, run.id())?, branch.tree.borrow().clone());
    whole.append(&branch.unlanded());
    let revision = run.views().revision(tree).await?.hash;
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
            void_if_overtaken(effect, &mut answer)?;
            receipt.answer = Answer::Gate(answer);
        }
        Ok(receipt)
    };
    review::run(effect, &review, &bind).await
}

async fn approval(effect: &Effect, question: &str, mut answer: GateAnswer) -> Result<Receipt> {
    let tree = effect.branch().tree.borrow().clone();
    let revision = effect.run().views().revision(tree).await?.hash;
    // A yes holds for the revision. After a no, the question can be put again.
    let refusals = effect.run().gates().results().refusals(answer.definition, revision);
    let subject = Hash::of_parts(&[&answer.definition.0, &revision.0, &refusals.to_le_bytes()]);
    let message = format!("{question} (revision {})", revision.short());
    answer.ok = put_to_person(effect, subject, WaitKind::Approval, message, None, None).await? == Some(true.into());
    answer.revision = Some(revision);
    effect.announce()?;
    Ok(Answer::Gate(answer).into())
}
