//! Pure rules, called directly. The tests through the binary show only that each is asked.

mod admission;
mod answers;
mod merging;
mod secrets;
mod selection;

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}
