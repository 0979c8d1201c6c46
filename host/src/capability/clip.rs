//! Truncates text that comes from a guest.

/// Ends a text that [`clip`] has cut.
pub const CLIP_MARK: &str = "…";

/// Cuts a guest's `text` to at most `limit` bytes, marks the cut, and frees the rest.
pub fn clip(text: String, limit: usize) -> String {
    if text.len() <= limit {
        text
    } else {
        [&text[..text.floor_char_boundary(limit - CLIP_MARK.len())], CLIP_MARK].concat()
    }
}
