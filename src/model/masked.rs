//! Requests and receipts as they are stored. Only their text is masked, since a mask in a ref or a name would break it.

use std::borrow::Cow;

use super::{Body, Exec, Gate, Hash, Outcome, Question, Receipt, Request, Secrets};

/// What is written to a file, and a child's source, must stay as they are.
pub fn masked_request<'a>(request: &'a Request, secrets: &Secrets) -> Cow<'a, Request> {
    if secrets.is_empty() {
        return Cow::Borrowed(request);
    }
    let mask_text = |text: &mut String| *text = secrets.redact_text(text);
    let mask_body = |body: &mut Body| *body = masked_body(body, secrets);
    let mask_command = |exec: &mut Exec| {
        exec.argv.iter_mut().chain(exec.env.values_mut()).for_each(|word| word.0 = secrets.redact(&word.0));
        exec.stdin.iter_mut().for_each(mask_body);
    };
    let mut request = request.clone();
    match &mut request {
        Request::Exec(exec) => mask_command(exec),
        Request::Gate { definition, .. } | Request::AddGate { definition, .. } => match definition {
            Gate::Check(exec, _) => mask_command(exec),
            Gate::Review(text, _) | Gate::Approval(text) => mask_text(text),
        },
        Request::Agent(agent) => agent.context.values_mut().chain([&mut agent.prompt]).for_each(mask_body),
        Request::Review(review) => {
            mask_text(&mut review.criteria);
            mask_body(&mut review.subject);
        }
        Request::Expand(child) => child.inputs.values_mut().for_each(|input| secrets.redact_value(input)),
        Request::Ask(question) => *question = masked_question(question, secrets),
        Request::Put(data) => mask_body(data),
        _ => {}
    }
    Cow::Owned(request)
}

pub fn masked_question(question: &Question, secrets: &Secrets) -> Question {
    let Question { mut text, mut choices, mut schema, mut default } = question.clone();
    choices.iter_mut().chain([&mut text]).for_each(|text| *text = secrets.redact_text(text));
    schema.iter_mut().chain(&mut default).for_each(|value| secrets.redact_value(value));
    Question { text, choices, schema, default }
}

pub fn masked_body(body: &Body, secrets: &Secrets) -> Body {
    let is_clean = !secrets.appear_in(&body.bytes[..]).unwrap_or(true) || body.text().parse::<Hash>().is_ok();
    if is_clean { body.clone() } else { Body::new(&secrets.redact(&body.bytes)) }
}

/// Output is masked as it comes, but a failure also quotes the request.
pub fn masked_receipt(mut receipt: Receipt, secrets: &Secrets) -> Receipt {
    if let Outcome::Failed(failure) = &mut receipt.outcome {
        failure.message = secrets.redact_text(&failure.message);
    }
    receipt
}
