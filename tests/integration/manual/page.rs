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

    pub fn of(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.map(|block| block.split_once('\n').unwrap()).map(|(language, code)| Block { language, code })
    }

    /// Markdown has two other ways to set code apart, which `blocks` would miss.
    pub fn has_unfenced_code(&self) -> bool {
        self.prose().any(|prose| prose.contains("\n\n    ") || prose.contains("\n~~~"))
    }

    /// The code spans of its prose and tables.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose().flat_map(|prose| prose.split('`').skip(1).step_by(2))
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }
}

impl<'a> Block<'a> {
    /// The path that its first line gives as a comment.
    pub fn file(&self) -> Option<&'a str> {
        let first = self.code.lines().next()?;
        let comment = first.strip_prefix("-- ").or(first.strip_prefix("# "))?;
        (!comment.contains(' ') && comment.ends_with(&format!(".{}", self.language))).then_some(comment)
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
