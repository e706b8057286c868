// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One set of cable settings for two machines: each shows its own, and the later revision wins.

use core::{
    fmt::{self, Write},
    sync::atomic::Ordering::SeqCst,
};

use softib_link::Settings;
use zerocopy::IntoBytes;

use crate::{
    endpoint::Event,
    layout::{Area, Side, TEXT_WORDS},
};

#[derive(Default)]
pub(crate) struct SharedSettings {
    pub(crate) current: Settings,
    /// 0 until either machine sets any.
    revision: u64,
    /// The peer's revision when it was last looked at.
    seen: u64,
}

/// Revisions wrap, so that no value from the peer can be the last word.
fn is_later(revision: u64, other: u64) -> bool {
    revision != 0 && (other == 0 || revision.wrapping_sub(other) as i64 > 0)
}

impl SharedSettings {
    /// Replaces the settings at both ends.
    pub(crate) fn set(&mut self, ours: Area<'_>, theirs: Area<'_>, settings: Settings) {
        let peer = theirs.revision().load(SeqCst);
        if is_later(peer, self.revision) {
            self.revision = peer;
        }
        self.revision = self.revision.wrapping_add(1).max(1);
        self.current = settings;
        self.publish(ours);
    }

    /// Shows our settings to a peer whose own are yet to be read.
    pub(crate) fn restart(&mut self, ours: Area<'_>) {
        self.seen = 0;
        self.publish(ours);
    }

    #[inline]
    pub(crate) fn has_news(&self, theirs: Area<'_>) -> bool {
        theirs.revision().load(SeqCst) != self.seen
    }

    /// Takes the peer's settings if they are the later ones, and returns whether it did.
    #[cold]
    pub(crate) fn follow(
        &mut self,
        ours: Area<'_>,
        theirs: Area<'_>,
        side: Side,
    ) -> Result<bool, Event> {
        let revision = theirs.revision().load(SeqCst);
        let mut text = [0; TEXT_WORDS];
        for (word, shared) in text.iter_mut().zip(theirs.text()) {
            *word = shared.load(SeqCst);
        }
        if theirs.revision().load(SeqCst) != revision {
            return Ok(false);
        }
        self.seen = revision;
        let loses_tie = revision != 0 && revision == self.revision && side == Side::B;
        if !is_later(revision, self.revision) && !loses_tie {
            return Ok(false);
        }
        let text = core::str::from_utf8(text.as_bytes()).map_err(|_| Event::Rubbish)?;
        let settings = text.trim_end_matches('\0').parse();
        self.current = settings.map_err(|_| Event::Rubbish)?;
        self.revision = revision;
        // Either machine can then restart, and learn the settings from the other.
        self.publish(ours);
        Ok(true)
    }

    #[inline(never)]
    fn publish(&self, ours: Area<'_>) {
        let mut text = [0u64; TEXT_WORDS];
        // The longest settings take under half of the room.
        let _ = write!(Cursor(text.as_mut_bytes()), "{}", self.current);
        ours.revision().store(0, SeqCst);
        for (word, shared) in text.iter().zip(ours.text()) {
            shared.store(*word, SeqCst);
        }
        ours.revision().store(self.revision, SeqCst);
    }
}

struct Cursor<'a>(&'a mut [u8]);

impl Write for Cursor<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = core::mem::take(&mut self.0).split_at_mut_checked(text.len());
        let (written, rest) = room.ok_or(fmt::Error)?;
        written.copy_from_slice(text.as_bytes());
        self.0 = rest;
        Ok(())
    }
}
