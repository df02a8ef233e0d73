//! Renders the Markdown that agents write. Raw HTML stays text, and no image is loaded.

use inspan_core::text;
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::ColourRole;

/// A line for a terminal, as parts that each have a colour role.
pub type StyledLine = Vec<(ColourRole, String)>;

fn parse(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES)
}

fn is_web_address(url: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme))
}

/// A link's address is always shown, so that its text cannot disguise it.
fn after_link(url: &str, link_text: &str) -> String {
    if url == link_text { String::new() } else { format!(" ({url})") }
}

pub(crate) fn to_html(source: &str) -> Markup {
    let source = text::printable(source);
    let mut events = Vec::new();
    let mut links = Vec::new();
    let mut last_text = String::new();
    let plain = |content: &str| Event::Text(text::printable(content).into());
    for event in parse(&source) {
        match event {
            Event::Text(content) | Event::Html(content) | Event::InlineHtml(content) => {
                events.push(plain(&content));
                last_text = content.into_string();
            }
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                events.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
            }
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::CodeBlock)),
            // The page has headings of its own.
            Event::Start(Tag::Heading { .. }) => {
                events.push(Event::Html("<p class=\"title-line\">".into()))
            }
            Event::End(TagEnd::Heading(_)) => events.push(Event::Html("</p>".into())),
            // An alignment would be an inline style, which the page's policy forbids.
            Event::Start(Tag::Table(_)) => events.push(Event::Start(Tag::Table(Vec::new()))),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                if is_web_address(&dest_url) {
                    let link =
                        html! { a href=(&*dest_url) rel="noopener noreferrer" target="_blank" {} };
                    events.push(Event::Html(link.0.trim_end_matches("</a>").to_owned().into()));
                }
                links.push(dest_url);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let Some(url) = links.pop() else { continue };
                events.push(plain(&after_link(&url, &last_text)));
                events.extend(is_web_address(&url).then(|| Event::Html("</a>".into())));
            }
            event => events.push(event),
        }
    }
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events.into_iter());
    html! { div.markdown { (PreEscaped(rendered)) } }
}

/// The lines are not wrapped, and their text is printable.
pub fn markdown_lines(source: &str) -> Vec<StyledLine> {
    let source = text::printable(source);
    let mut writer = LineWriter::default();
    parse(&source).for_each(|event| writer.write(event));
    writer.end_line();
    writer.lines.pop_if(|last| last.is_empty());
    writer.lines
}

#[derive(Default)]
struct LineWriter {
    lines: Vec<StyledLine>,
    line: StyledLine,
    colours: Vec<ColourRole>,
    /// What each open quote, list item or code block puts before a line.
    margins: Vec<String>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
}

impl LineWriter {
    fn write(&mut self, event: Event) {
        let colour = self.colours.last().copied().unwrap_or(ColourRole::Plain);
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(content) | Event::Html(content) | Event::InlineHtml(content) => {
                self.add(colour, &content);
            }
            Event::Code(code) => self.add(ColourRole::Active, &code),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.add(ColourRole::Dim, "───\n"),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => {
                self.colours.push(ColourRole::Attention)
            }
            Tag::Heading { .. } | Tag::Strong | Tag::Emphasis | Tag::TableHead => {
                self.colours.push(ColourRole::Strong)
            }
            Tag::BlockQuote(_) => self.margins.push("│ ".to_owned()),
            Tag::CodeBlock(_) => {
                self.end_line();
                self.margins.push("  ".to_owned());
                self.colours.push(ColourRole::Active);
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".to_owned(),
                };
                self.add(ColourRole::Dim, &marker);
                self.margins.push(" ".repeat(marker.chars().count()));
            }
            Tag::TableCell if !self.line.is_empty() => self.add(ColourRole::Dim, " │ "),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string())
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        use TagEnd::*;
        if matches!(tag, Heading(_) | Strong | Emphasis | TableHead | CodeBlock) {
            self.colours.pop();
        }
        if matches!(tag, BlockQuote(_) | CodeBlock | Item) {
            self.margins.pop();
        }
        if let List(_) = tag {
            self.lists.pop();
        }
        match tag {
            Link | Image => {
                let url = self.links.pop().unwrap_or_default();
                let link_text = self.line.last().map_or("", |(_, content)| content);
                self.add(ColourRole::Dim, &after_link(&url, link_text));
            }
            Item | TableHead | TableRow => self.end_line(),
            Paragraph | Heading(_) | CodeBlock | HtmlBlock | List(_) | Table => {
                self.end_line();
                if self.lists.is_empty() && self.lines.last().is_some_and(|last| !last.is_empty()) {
                    self.lines.push(Vec::new());
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, colour: ColourRole, content: &str) {
        // An entity such as `&#27;` has only now become a character.
        for part in text::printable(content).split_inclusive('\n') {
            if self.line.is_empty() {
                self.line.push((ColourRole::Dim, self.margins.concat()));
            }
            self.line.push((colour, part.trim_end_matches('\n').to_owned()));
            if part.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.lines.push(std::mem::take(&mut self.line));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "<script>a()</script>\n\nHi <img src=x onerror=a()> &#27;[2J \x1b]0;t\x07\n\
        [click](javascript:a()) ![pixel](https://example.com/p.png) [x](https://example.com/\"onclick=a())\n\n\
        ```\"><b>\ncode\n```";

    fn plain(source: &str) -> String {
        let join =
            |line: StyledLine| line.into_iter().map(|(_, part)| part).collect::<String>() + "\n";
        markdown_lines(source).into_iter().map(join).collect()
    }

    #[test]
    fn hostile_markdown_stays_text() {
        let page = to_html(HOSTILE).into_string();
        for markup in ["<script", "<img", "<b>", "href=\"javascript", "/\"onclick=a()\" ", "\x1b"] {
            assert!(!page.contains(markup), "{markup} in {page}");
        }
        assert!(
            page.contains("&lt;script&gt;a()")
                && page.contains("pixel (https://example.com/p.png)</a>")
        );
        let terminal = plain(HOSTILE);
        assert!(!terminal.contains(['\x1b', '\x07']), "{terminal:?}");
        assert!(
            terminal.contains("<img src=x onerror=a()>")
                && terminal.contains("click (javascript:a())")
        );
    }

    #[test]
    fn a_terminal_gets_the_structure_without_the_markup() {
        let source = "# Plan\n1. **Read** `a.rs`\n2. Fix\n   - one\n\n> quoted\n\n```sh\nls\n```\n|a|b|\n|-|-|\n|1|2|";
        let expected =
            "Plan\n\n1. Read a.rs\n2. Fix\n   • one\n\n│ quoted\n\n  ls\n\na │ b\n1 │ 2\n";
        assert_eq!(plain(source), expected);
    }
}
