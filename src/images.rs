//! Pictures for a model: recognised by their content, checked, and scaled to what every provider takes.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use fast_image_resize::{FilterType, ResizeAlg, ResizeError, ResizeOptions, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use crate::files;

/// The largest picture that is taken in.
pub const LARGEST_FILE: u64 = 64 << 20;
const MOST_PIXELS: u64 = 120_000_000;
/// The lowest limit among the providers, which Anthropic sets for a request with many images.
const LONGEST_SIDE: u32 = 2000;
/// With this, a full context of images stays under the smallest limit on a request, Gemini's 20 MB.
const LARGEST_SENT: usize = 1_500_000;
const FORMATS: [ImageFormat; 4] = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a PNG, JPEG, GIF or WebP image")]
    Format,
    #[error("it has {0}x{1} pixels, and the limit is 120 million. Scale it down first")]
    TooLarge(u32, u32),
    #[error("the image is damaged ({0})")]
    Damaged(#[from] image::ImageError),
    #[error("it could not be scaled down ({0})")]
    Scaling(#[from] ResizeError),
}

/// The two formats that every provider takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        if self == Self::Png { "image/png" } else { "image/jpeg" }
    }
}

/// A picture that is ready to send.
#[derive(Clone, PartialEq)]
pub struct Image {
    pub format: Format,
    source: Source,
}

#[derive(Clone, PartialEq)]
enum Source {
    Bytes(Arc<[u8]>),
    /// Read only when it is sent, since most images of a resumed conversation never are.
    File(PathBuf),
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.format.media_type())
    }
}

/// A picture as the user has given it.
#[derive(Clone, PartialEq)]
pub struct Attachment {
    pub name: String,
    pub bytes: Arc<[u8]>,
}

impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn is_image(bytes: &[u8]) -> bool {
    image::guess_format(bytes).is_ok_and(|format| FORMATS.contains(&format))
}

pub fn has_image_extension(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| FORMATS.contains(&format))
}

impl Image {
    /// Also returns its size in words, such as `4000x3000, shown at 2000x1500`. Can take a second, so this must not be
    /// called on the runtime's thread.
    pub fn prepare(bytes: &[u8]) -> Result<(Self, String), ImageError> {
        let format = image::guess_format(bytes)
            .ok()
            .filter(|format| FORMATS.contains(format))
            .ok_or(ImageError::Format)?;
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        // The limit on pixels takes their place, with a clearer error.
        reader.no_limits();
        let mut decoder = reader.into_decoder()?;
        let (width, height) = decoder.dimensions();
        if u64::from(width) * u64::from(height) > MOST_PIXELS {
            return Err(ImageError::TooLarge(width, height));
        }
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        // Even a picture that is sent as it is gets decoded, since a damaged one would fail the whole request.
        let mut picture = DynamicImage::from_decoder(decoder)?;
        let fits = width.max(height) <= LONGEST_SIDE;
        let as_it_is = fits && bytes.len() <= LARGEST_SENT && orientation == Orientation::NoTransforms;
        let size = format!("{width}x{height}");
        match format {
            ImageFormat::Png if as_it_is => return Ok((Self::new(Format::Png, bytes), size)),
            ImageFormat::Jpeg if as_it_is => return Ok((Self::new(Format::Jpeg, bytes), size)),
            _ if !fits => picture = scaled(&picture, LONGEST_SIDE)?,
            _ => {}
        }
        picture.apply_orientation(orientation);
        let (image, (sent_width, sent_height)) = Self::encode(picture, format != ImageFormat::Jpeg)?;
        let is_whole = sent_width.max(sent_height) == width.max(height);
        Ok((
            image,
            if is_whole {
                format!("{sent_width}x{sent_height}")
            } else {
                format!("{size}, shown at {sent_width}x{sent_height}")
            },
        ))
    }

    /// Encodes `picture` within the limit, without loss if that is wanted and possible. Also returns its final size.
    fn encode(picture: DynamicImage, prefers_lossless: bool) -> Result<(Self, (u32, u32)), ImageError> {
        let mut bytes = Vec::new();
        if prefers_lossless {
            picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
            if bytes.len() <= LARGEST_SENT {
                return Ok((Self::new(Format::Png, &bytes), (picture.width(), picture.height())));
            }
        }
        let mut picture = DynamicImage::from(on_white(picture));
        loop {
            bytes.clear();
            picture.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 82))?;
            if bytes.len() <= LARGEST_SENT {
                return Ok((Self::new(Format::Jpeg, &bytes), (picture.width(), picture.height())));
            }
            picture = scaled(&picture, picture.width().max(picture.height()) * 3 / 4)?;
        }
    }

    fn new(format: Format, bytes: &[u8]) -> Self {
        Self { format, source: Source::Bytes(bytes.into()) }
    }

    /// One that was prepared and saved earlier.
    pub fn saved(format: Format, path: PathBuf) -> Self {
        Self { format, source: Source::File(path) }
    }

    pub fn bytes(&self) -> std::io::Result<Arc<[u8]>> {
        match &self.source {
            Source::Bytes(bytes) => Ok(bytes.clone()),
            Source::File(path) => files::read(path, LARGEST_SENT as u64).map(Arc::from),
        }
    }

    /// `None` if its file has gone.
    pub fn base64(&self) -> Option<String> {
        self.bytes().ok().map(|bytes| BASE64_STANDARD.encode(bytes))
    }
}

fn scaled(picture: &DynamicImage, longest_side: u32) -> Result<DynamicImage, ImageError> {
    let factor = f64::from(longest_side) / f64::from(picture.width().max(picture.height()));
    let [width, height] =
        [picture.width(), picture.height()].map(|side| (f64::from(side) * factor).round() as u32);
    let mut smaller = DynamicImage::new(width.max(1), height.max(1), picture.color());
    // Weighting by transparency would take a second copy of the large picture.
    let options =
        ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Hamming)).use_alpha(false);
    Resizer::new().resize(picture, &mut smaller, &options)?;
    Ok(smaller)
}

/// JPEG has no transparency, and dropping it would turn dark lines on a clear ground all black.
fn on_white(picture: DynamicImage) -> RgbImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8();
    }
    let mut ground = image::RgbaImage::from_pixel(picture.width(), picture.height(), [255; 4].into());
    image::imageops::overlay(&mut ground, &picture.into_rgba8(), 0, 0);
    DynamicImage::from(ground).into_rgb8()
}

/// Saves the picture on the system's clipboard as a PNG file. Blocks.
pub fn save_clipboard(path: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let copied = arboard::Clipboard::new()?.get_image()?;
    let picture = image::RgbaImage::from_raw(
        copied.width.try_into()?,
        copied.height.try_into()?,
        copied.bytes.into_owned(),
    );
    Ok(picture
        .ok_or("it is damaged")?
        .write_to(&mut std::io::BufWriter::new(files::create(path)?), ImageFormat::Png)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Vec::new();
        picture.into().write_to(Cursor::new(&mut bytes), format).unwrap();
        bytes
    }

    #[test]
    fn each_format_becomes_one_that_providers_take_within_their_limits() {
        for format in FORMATS {
            let (image, size) = Image::prepare(&encoded(RgbImage::new(4000, 20), format)).unwrap();
            assert_eq!(
                (image.format == Format::Jpeg, size.as_str()),
                (format == ImageFormat::Jpeg, "4000x20, shown at 2000x10")
            );
        }
        let small = encoded(RgbImage::new(3, 2), ImageFormat::Png);
        assert_eq!(*Image::prepare(&small).unwrap().0.bytes().unwrap(), *small);
        let mut random = fastrand::Rng::with_seed(1);
        let noise = RgbImage::from_fn(800, 800, |_, _| [(); 3].map(|()| random.u8(..)).into());
        let (image, _) = Image::prepare(&encoded(noise, ImageFormat::Png)).unwrap();
        assert!(image.format == Format::Jpeg && image.bytes().unwrap().len() <= LARGEST_SENT);
    }

    #[test]
    fn scaling_keeps_every_kind_of_pixel_and_a_thin_picture() {
        use image::ColorType::*;
        for colour in [L8, La8, Rgb8, Rgba8, L16, La16, Rgb16, Rgba16] {
            let mut white = DynamicImage::new(1, 9000, colour);
            white.invert();
            let (image, size) = Image::prepare(&encoded(white, ImageFormat::Png)).unwrap();
            assert_eq!(size, "1x9000, shown at 1x2000");
            let sent = image::load_from_memory(&image.bytes().unwrap()).unwrap();
            assert!(sent.into_luma8().iter().all(|level| *level == 255), "{colour:?}");
        }
    }

    #[test]
    fn a_damaged_or_oversized_picture_is_refused() {
        let whole = encoded(RgbImage::new(300, 200), ImageFormat::Png);
        assert!(matches!(Image::prepare(&whole[..whole.len() / 2]), Err(ImageError::Damaged(_))));
        let mut huge = encoded(RgbImage::new(1, 1), ImageFormat::Gif);
        huge[6..10].fill(0xff);
        assert!(matches!(Image::prepare(&huge), Err(ImageError::TooLarge(65535, 65535))));
    }
}
