//! Turns text into styled rows: wrapping, Markdown and syntax colours.

pub mod highlight;
mod lossless;
pub mod markdown;
pub mod row;
pub mod shells;
pub mod theme;
