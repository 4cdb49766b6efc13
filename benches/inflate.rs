//! Inflates a gzip file and does nothing else: the limit that `compare.py` measures against.

use std::io::{self, BufReader, Read};

fn main() -> io::Result<()> {
    let file = std::fs::File::open(std::env::args().nth(1).unwrap_or_default())?;
    let mut text = flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(64 << 10, file));
    let mut buffer = vec![0; 128 << 10];
    while text.read(&mut buffer)? > 0 {}
    Ok(())
}
