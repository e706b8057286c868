// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Asking the other machine to [drain](softib_sched::Drain), and answering it.
//!
//! A question is any new value in a side's word for that reach, and its answer is an echo.

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use softib_sched::{Notice, Remote, REACH};

use crate::layout::Area;

#[derive(Clone, Copy, Default)]
struct Question {
    value: u64,
    /// When it was first seen, until it is answered.
    open_since: Option<u64>,
}

/// The peer's latest questions.
#[derive(Default)]
pub(crate) struct Questions([Question; REACH]);

impl Questions {
    #[inline]
    pub(crate) fn has_news(&self, theirs: Area<'_>) -> bool {
        (self.0.iter().zip(theirs.asked())).any(|(seen, word)| word.load(SeqCst) != seen.value)
    }

    #[inline]
    pub(crate) fn follow(&mut self, theirs: Area<'_>, now: u64) {
        for (seen, word) in self.0.iter_mut().zip(theirs.asked()) {
            let value = word.load(SeqCst);
            if core::mem::replace(&mut seen.value, value) != value {
                seen.open_since = Some(now);
            }
        }
    }

    #[inline]
    pub(crate) fn any_is_open(&self) -> bool {
        self.0.iter().any(|it| it.open_since.is_some())
    }

    /// Asks and answers as `notice` says. Returns what is left open, and whether the peer has news.
    pub(crate) fn exchange(
        &mut self,
        ours: Area<'_>,
        theirs: Area<'_>,
        notice: &Notice,
    ) -> (Remote, bool) {
        let (mut remote, mut has_news) = (Remote::default(), false);
        let mut publish = |word: &AtomicU64, value| has_news |= word.swap(value, SeqCst) != value;
        for ((question, word), drained) in
            self.0.iter_mut().zip(ours.answered()).zip(notice.drained)
        {
            if question
                .open_since
                .take_if(|since| *since < drained.as_nanos())
                .is_some()
            {
                publish(word, question.value);
            }
        }
        let words = ours.asked().zip(theirs.answered());
        for ((owes, (asked, answered)), time) in remote.owes.iter_mut().zip(words).zip(notice.asked)
        {
            publish(asked, time.as_nanos());
            *owes = answered.load(SeqCst) != time.as_nanos();
        }
        remote.asks = self.0.map(|it| it.open_since.is_some());
        (remote, has_news)
    }
}
