//! Gates: a check or an approval is bound to the revision that it saw, and a review to the run's change.

use anyhow::Result;

use super::{
    job::{Output, conclude},
    review,
    view::{self, Command, Ran},
    wait::put_to_person,
};
use crate::{
    engine::{Effect, land::change_to_review},
    exec::{Files, Harvest, Keep, Role},
    model::{Answer, Body, Deadlines, Exec, Gate, GateAnswer, Hash, Limit, Receipt, Review, WaitKind, list},
    verify::definition_hash,
    workspace::{Detail, Snapshot, Workspace, snapshot},
};

pub async fn run(effect: &Effect, name: &str, gate: &Gate) -> Result<Receipt> {
    let answer = GateAnswer { definition: definition_hash(gate), ..GateAnswer::default() };
    match gate {
        Gate::Check(exec, deadlines) => {
            // A child script must not be able to plant anything for the run's gates.
            let is_trusted = effect.run().gates().includes(name, gate) && !effect.keyed().scope.has_layers();
            check(effect, name, exec, *deadlines, is_trusted, answer).await
        }
        Gate::Review(criteria, _) => review_gate(effect, criteria, answer).await,
        Gate::Approval(question) => approval(effect, question, answer).await,
    }
}

async fn check(
    effect: &Effect,
    name: &str,
    exec: &Exec,
    deadlines: Deadlines,
    is_trusted: bool,
    mut answer: GateAnswer,
) -> Result<Receipt> {
    let (run, _slot) = (effect.run(), effect.slot(&[Limit::Time]).await?);
    let command = Command { exec, role: Role::Check, deadlines, files: view::files(effect), owner: effect.announce()? };
    (answer.saw_layers, answer.tainted) = (run.recipes().names(&command.files), effect.keyed().scope.has_layers());
    run.executor().use_caches(run.gates().checks()).await?;
    let altered = |harvest: &Harvest| [&harvest.out_of_scope[..], &harvest.holding_secrets].concat();
    let keep = |output: &Output, harvest: &Harvest| match is_trusted {
        _ if !altered(harvest).is_empty() || output.exit.stopped.is_some() => Keep::Nothing,
        true => Keep::SharedCaches,
        false => Keep::Caches,
    };
    let Ran { output, harvest, revision, layers } = view::run(effect, command, &keep).await?;
    let altered = altered(&harvest);
    answer.ok = output.exit.code == 0 && output.exit.stopped.is_none() && !output.exit.overflowed && altered.is_empty();
    (answer.revision, answer.output) = (revision, output.stdout);
    if !altered.is_empty() {
        let mut text = output.stdout.map_or(Ok(Vec::new()), |printed| run.store().get(printed))?;
        text.extend(format!("\nThe check changed {}, which a gate may not do.\n", list(&altered)).bytes());
        answer.output = Some(run.store().put(&text)?);
    }
    let failure = output.exit.cut_short(&format!("the check of gate `{name}`"), deadlines);
    Ok(Receipt { layers, ..conclude(effect, Answer::Gate(answer), &output, &Harvest::default(), failure)? })
}

fn snapshot_of(workspace: &Workspace, files: &Files, detail: Detail) -> Result<Snapshot> {
    Ok(files.snapshot().cloned().map_or_else(|| snapshot(workspace, detail), Ok)?.with(files.change()))
}

async fn review_gate(effect: &Effect, criteria: &str, answer: GateAnswer) -> Result<Receipt> {
    let (run, store) = (effect.run(), effect.store());
    // With no change being taken, the revision and the patch are of the same moment.
    let turn = effect.branch().turn().lock_owned().await;
    store.sync().await?;
    let (files, id) = (view::files(effect), run.id().clone());
    let (revision, change) = run
        .blocking(move |workspace| {
            let snapshot = snapshot_of(workspace, &files, Detail::ALL)?;
            Ok((snapshot.revision(), change_to_review(workspace, &id, files.change(), &snapshot)?))
        })
        .await?;
    drop(turn);
    let subject = Body::new(store.put_change(&change)?.to_string().as_bytes());
    let bind = |mut receipt: Receipt| {
        if let Answer::Review(review) = std::mem::take(&mut receipt.answer) {
            let mut text = review.text();
            if !review.independent {
                text += "\n(The reviewer is of an author's model family, since no other could serve.)";
            }
            let (ok, output, revision) =
                (review.ok, Some(store.put(text.as_bytes())?), receipt.is_ok().then_some(revision));
            receipt.answer = Answer::Gate(GateAnswer { ok, output, revision, review: Some(review), ..answer.clone() });
        }
        Ok(receipt)
    };
    review::run(effect, &Review { criteria: criteria.into(), subject, account: None }, &bind).await
}

async fn approval(effect: &Effect, question: &str, mut answer: GateAnswer) -> Result<Receipt> {
    let (run, files) = (effect.run(), view::files(effect));
    let revision =
        run.blocking(move |workspace| Ok(snapshot_of(workspace, &files, Detail::HASHES)?.revision())).await?;
    // A yes holds for the revision. After a no, the question can be put again.
    let refusals = run.gates().results().refusals(answer.definition, revision);
    let subject = Hash::of_parts(&[&answer.definition.0, &revision.0, &refusals.to_le_bytes()]);
    let message = format!("{question} (revision {})", revision.short());
    answer.ok = put_to_person(effect, subject, WaitKind::Approval, message, None, None).await? == Some(true.into());
    answer.revision = Some(revision);
    effect.announce()?;
    Ok(Answer::Gate(answer).into())
}
