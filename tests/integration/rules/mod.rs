//! Pure rules, called directly. The tests through the binary show only that each is asked.

mod admission;
mod answers;
mod merging;
mod paths;
mod secrets;
mod selection;
mod settings;
mod values;

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}
