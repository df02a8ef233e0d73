//! Messages that are not a person's. Each waits in the mail by itself, and reaches the agent inside
//! another: a digest, or the brief of a new conversation. If that one is dropped before it is
//! delivered, what it held is simply gathered again.

use super::editor::Editor;
use super::{Draft, letters};
use crate::{AskKind, Cause, Message, MessageId, Purpose, Refusal, Sender, TaskId, limits};

/// What does not fit waits for the next turn.
const DIGEST_BYTES: usize = 256 << 10;

impl Draft {
    pub(super) fn relay(
        &mut self,
        from: Sender,
        to: TaskId,
        text: &str,
        is_urgent: bool,
    ) -> Result<(), Refusal> {
        limits::check_relayed(text)?;
        let sender = match from {
            Sender::Task(id) => self.world.tasks.get(&id).cloned(),
            Sender::Assistant => None,
        };
        let message = self.on(to, |editor| {
            editor.must_take_mail(Purpose::Relayed)?;
            let letter = letters::relayed(sender.as_deref(), &editor.task, text);
            Ok(editor.post_from(from, &letter, text, is_urgent))
        })?;
        self.reply.message = Some(message);
        Ok(())
    }
}

impl Editor<'_> {
    /// `letter` is labelled and quoted already, and `gist` is what people are shown of it. Unlike a
    /// person's words it grants no more tries, and closes no ask but one about work that will change.
    pub(super) fn post_from(
        &mut self,
        from: Sender,
        letter: &str,
        gist: &str,
        is_urgent: bool,
    ) -> MessageId {
        let id = self.post(Purpose::Relayed, letter);
        self.give_receipt(id, Some(from), gist);
        self.withdraw(|cause| {
            cause.kind() == AskKind::Approval
                || matches!(cause, Cause::NothingChanged | Cause::Adrift)
        });
        if is_urgent
            && self.can_be_steered()
            && let Some(digest) = self.post_digest()
        {
            self.steer(digest);
        }
        id
    }

    pub(super) fn post_digest(&mut self) -> Option<MessageId> {
        let unread = self.unread();
        let digest = letters::digest(&unread)?;
        Some(self.post_holding(Purpose::Digest, &digest, &unread))
    }

    /// The relayed messages that no other holds.
    pub(super) fn unread(&self) -> Vec<Message> {
        let mail = &self.task.mail;
        let is_held = |it: &Message| mail.iter().any(|other| Some(other.id) == it.within);
        let loose = mail.iter().filter(|it| it.purpose == Purpose::Relayed && !is_held(it));
        let mut bytes = 0;
        let fits = |message: &&Message| {
            let has_room = bytes < DIGEST_BYTES;
            bytes += message.text.len();
            has_room
        };
        loose.take_while(fits).cloned().collect()
    }

    pub(super) fn post_holding(
        &mut self,
        purpose: Purpose,
        text: &str,
        held: &[Message],
    ) -> MessageId {
        let id = self.post(purpose, text);
        let mail = self.task.mail.iter_mut();
        mail.filter(|it| held.iter().any(|held| held.id == it.id))
            .for_each(|it| it.within = Some(id));
        id
    }
}
