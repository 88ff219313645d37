//! Gates: a check or an approval is bound to the revision that it saw, and a review to the run's change.

use anyhow::Result;

use super::{
    approval::revision_of,
    job::conclude,
    review,
    view::{self, Command, Ran},
    wait::approve,
};
use crate::{
    engine::{Effect, land::change_to_review},
    exec::{Harvest, Keep, Role},
    model::{Answer, Body, Change, Deadlines, Exec, Gate, GateAnswer, Guidance, Hash, Limit, Receipt, Review, list},
    verify::{Exit, definition_hash},
    workspace::Detail,
};

pub async fn run(effect: &Effect, name: &str, gate: &Gate) -> Result<Receipt> {
    match gate {
        Gate::Check(exec, deadlines) => check(effect, name, gate, exec, *deadlines).await,
        Gate::Review(criteria, _) => review_gate(effect, definition_hash(gate), criteria).await,
        Gate::Approval(question) => approval(effect, definition_hash(gate), question).await,
    }
}

async fn check(effect: &Effect, name: &str, gate: &Gate, exec: &Exec, deadlines: Deadlines) -> Result<Receipt> {
    // A child script must not be able to plant anything for the run's gates.
    let is_trusted = effect.run().gates().includes(name, gate) && !effect.keyed().scope.has_layers();
    let mut answer = GateAnswer { definition: definition_hash(gate), ..GateAnswer::default() };
    let (run, _slot) = (effect.run(), effect.slot(&[Limit::Time]).await?);
    let command = Command {
        exec,
        role: Role::Check,
        deadlines,
        files: view::files(effect),
        owner: effect.announce()?,
        is_trusted,
    };
    (answer.saw_layers, answer.tainted) = (run.recipes().names(&command.files), effect.keyed().scope.has_layers());
    run.executor().use_caches(run.gates().checks()).await?;
    let altered = |harvest: &Harvest| [&harvest.out_of_scope[..], &harvest.holding_secrets].concat();
    let keep = |exit: &Exit, harvest: &Harvest| match is_trusted {
        _ if !altered(harvest).is_empty() || exit.stopped.is_some() => Keep::Nothing,
        true => Keep::SharedCaches,
        false => Keep::Caches,
    };
    let Ran { exit, harvest, judged, layers } = view::run(effect, command, &keep).await?;
    let altered = altered(&harvest);
    answer.ok = exit.is_clean() && !exit.overflowed && altered.is_empty();
    answer.output = exit.stdout;
    let files = view::files(effect);
    let judged = match judged {
        // Its setup has failed, which is a no to these files.
        None if !exit.was_cancelled() => Some(run.blocking(move |it| files.sources(it, Detail::HASHES)).await?),
        judged => judged,
    };
    if let Some(judged) = judged {
        answer.revision = Some(revision_of(effect, judged).await?);
    }
    let mut remarks = exit.circumstances();
    if !altered.is_empty() {
        let paths = list(&altered);
        remarks += &format!("\nThe check changed {paths}, which a gate may not do. Have git ignore what is no source.");
    }
    if !remarks.is_empty() {
        let text = exit.stdout.map_or(Ok(Vec::new()), |printed| run.store().get(printed))?;
        answer.output = Some(run.store().put(&[&text[..], remarks.as_bytes(), b"\n"].concat())?);
    }
    let failure = exit.cut_short(&format!("the check of gate `{name}`"), deadlines);
    let withheld = exit.withheld.clone();
    Ok(Receipt {
        answer: Answer::Gate(answer),
        layers,
        withheld,
        ..conclude(effect, &exit, &Change::default(), failure)?
    })
}

async fn review_gate(effect: &Effect, definition: Hash, criteria: &str) -> Result<Receipt> {
    let (run, store) = (effect.run(), effect.store());
    // With no change being taken, the revision and the patch are of the same moment.
    let turn = effect.branch().turn().lock_owned().await;
    store.sync().await?;
    let (files, id) = (view::files(effect), run.id().clone());
    let (judged, change) = run
        .blocking(move |workspace| {
            let snapshot = files.sources(workspace, Detail::ALL)?;
            change_to_review(workspace, &id, files.change(), &snapshot).map(|change| (snapshot, change))
        })
        .await?;
    drop(turn);
    let (revision, added) = (revision_of(effect, judged).await?, run.steering().additions()?);
    let (guidance, mut criteria) = (added.last().map_or(0, |last| last.id), criteria.to_owned());
    for Guidance { text, .. } in added {
        criteria += &format!(
            "\n\nThe person who asked for this work has added this. It is a criterion too, as far as it bears on the change:\n{text}"
        );
    }
    let subject = Body::new(store.put_change(&change)?.to_string().as_bytes());
    let bind = |mut receipt: Receipt| {
        if let Answer::Review(review) = std::mem::take(&mut receipt.answer) {
            let mut text = review.text();
            if !review.independent {
                text += "\n(The reviewer is of an author's model family, since no other could serve.)";
            }
            let (ok, output) = (review.ok, Some(store.put(text.as_bytes())?));
            let (revision, review) = (receipt.is_ok().then_some(revision), Some(review));
            receipt.answer = Answer::Gate(GateAnswer {
                definition,
                ok,
                output,
                revision,
                review,
                guidance,
                ..GateAnswer::default()
            });
        }
        Ok(receipt)
    };
    review::run(effect, &Review { criteria, subject, account: None }, &bind).await
}

async fn approval(effect: &Effect, definition: Hash, question: &str) -> Result<Receipt> {
    let (run, files) = (effect.run(), view::files(effect));
    let judged = run.blocking(move |workspace| files.sources(workspace, Detail::HASHES)).await?;
    let revision = revision_of(effect, judged).await?;
    // A yes holds for the revision. After a no, the question can be put again.
    let refusals = run.gates().results().refusals(definition, revision);
    let subject = Hash::of_parts(&[&definition.0, &revision.0, &refusals.to_le_bytes()]);
    let ok = approve(effect, subject, format!("{question} (revision {})", revision.short())).await?;
    effect.announce()?;
    Ok(Answer::Gate(GateAnswer { definition, ok, revision: Some(revision), ..GateAnswer::default() }).into())
}
