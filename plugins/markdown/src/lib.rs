//! A plugin on an ordinary crate: `markdown.render` takes Markdown and returns HTML, both as JSON strings.

use pulldown_cmark::{Options, Parser, html};
use thallo_sdk::{Context, Result};

/// Renders CommonMark with GitHub's tables, footnotes, strikethrough and task lists.
pub fn to_html(markdown: &str) -> String {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut page = String::new();
    html::push_html(&mut page, Parser::new_ext(markdown, options));
    page
}

fn render(_: &Context, markdown: String) -> Result<String> {
    Ok(to_html(&markdown))
}

thallo_sdk::plugin!(render);

#[cfg(test)]
mod tests {
    use thallo_sdk::testing::TestJob;

    use super::*;

    #[test]
    fn renders_a_json_string() {
        let report = TestJob::new(r#""~~old~~ *new*""#).run(render);
        assert_eq!(report.result.unwrap(), "<p><del>old</del> <em>new</em></p>\n");
    }
}
