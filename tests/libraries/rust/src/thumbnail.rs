//! package: image
//! work: decode a JPEG of 1600 by 1200, scale it down with Lanczos3, and encode it
//! result: [400, 300, true]

use std::io::Cursor;

use image::imageops::FilterType;
use image::{DynamicImage, ImageFormat, Rgb, RgbImage};
use thallo_sdk::Context;

#[derive(serde::Deserialize)]
pub struct Job {
    /// `measure-image` repeats the work.
    rounds: Option<u32>,
}

/// Gives the thumbnail's size, and whether its middle still has the photo's colour.
pub fn thumbnail(_: &Context, job: Job) -> anyhow::Result<(u32, u32, bool)> {
    let photo = RgbImage::from_fn(1600, 1200, |x, y| Rgb([(x / 8) as u8, (y / 6) as u8, (x * y % 251) as u8]));
    let (photo, mut small) = (encode(&photo.into())?, Vec::new());
    for _ in 0..job.rounds.unwrap_or(1) {
        small = encode(&image::load_from_memory(&photo)?.resize(400, 400, FilterType::Lanczos3))?;
    }
    let small = image::load_from_memory(&small)?.into_rgb8();
    let Rgb([red, green, _]) = small[(200, 150)];
    Ok((small.width(), small.height(), red.abs_diff(100) < 10 && green.abs_diff(100) < 10))
}

fn encode(image: &DynamicImage) -> anyhow::Result<Vec<u8>> {
    let mut jpeg = Cursor::new(Vec::new());
    image.write_to(&mut jpeg, ImageFormat::Jpeg)?;
    Ok(jpeg.into_inner())
}
