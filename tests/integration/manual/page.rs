//! The manual's pages, and the code in them.

use std::path::Path;

pub struct Page {
    /// Such as `scripts.md`.
    pub name: String,
    text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    pub code: &'a str,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
        let files = docs.filter(|path| path.extension().is_some_and(|own| own == "md")).chain([root.join("README.md")]);
        let read = |path: &Path| Self {
            name: path.file_name().unwrap().to_str().unwrap().into(),
            text: std::fs::read_to_string(path).unwrap(),
        };
        files.map(|path| read(&path)).collect()
    }

    pub fn of(text: &str) -> Self {
        Self { name: "example.md".into(), text: text.into() }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.map(|block| block.split_once('\n').unwrap()).map(|(language, code)| Block { language, code })
    }

    /// The code spans of its prose and tables.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2))
    }
}

impl Block<'_> {
    /// The first line's comment.
    pub fn title(&self) -> &str {
        let first = self.code.trim_start().lines().next().unwrap_or_default();
        first.strip_prefix("-- ").or(first.strip_prefix("# ")).unwrap_or_default()
    }

    /// Shell commands, each on one line.
    pub fn commands(&self) -> Vec<String> {
        let joined = self.code.replace("\\\n", " ");
        joined
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(Into::into)
            .collect()
    }
}
