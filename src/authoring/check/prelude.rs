//! What the lints' files have in common.

pub use emmylua_parser::{BinaryOperator::*, LuaSyntaxKind as Syntax, *};

pub(super) use super::{WORDS, among, analysis::Lints, flow::function_of, has_any, tree::*, usage::*, when};
pub(super) use crate::{
    lua::{Entry, definitions, invalid, subjects_of},
    model::{Kind, Site, suggest},
};
