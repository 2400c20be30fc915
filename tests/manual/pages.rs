//! Reads the manual. The tests that run its commands and those that parse them share this.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// One Markdown file.
#[derive(Default)]
#[allow(dead_code)] // Each of the two test programs reads some fields.
pub struct Page {
    pub path: PathBuf,
    /// Each fenced block's info string, such as `sh run`, and its text.
    pub blocks: Vec<(String, String)>,
    pub inline_code: Vec<String>,
    /// The targets of links and images.
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

/// The pages at the top of the repository and in docs/.
pub fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = [root.to_owned(), root.join("docs")].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Page::read).collect()
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let markdown = fs::read_to_string(&path).unwrap();
        let (mut page, mut text, mut info) = (Self { path, ..Self::default() }, String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (info, text) = (fence.into_string(), String::new());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(words) => text += &words,
                Event::Code(code) => {
                    text += &code;
                    page.inline_code.push(code.into_string());
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((std::mem::take(&mut info), text.clone())),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                _ => {}
            }
        }
        page
    }
}
