//! The quota meters, on the usage page and in the brief.

use inspan_protocol::api::QuotaView;
use maud::{Markup, html};

use crate::QuotaMeter;
use crate::html::PageContext;
use crate::html::components::class_name;

pub(super) fn meters(cx: &PageContext, quotas: &[QuotaView]) -> Markup {
    html! {
        @if !quotas.is_empty() {
            dl.tiles.quotas aria-label="Quotas" {
                @for quota in quotas {
                    @let meter = QuotaMeter::new(quota, &cx.zone);
                    div {
                        dt { (meter.name) " quota" }
                        dd class=(class_name(meter.colour)) {
                            (meter.used_percent) "% " small { "used" }
                            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                                rect.reserve x=(100_u8.saturating_sub(quota.reserve_percent)) width=(quota.reserve_percent) height="1" {}
                                rect width=(meter.used_percent) height="1" {}
                            }
                        }
                        dd.dim { (meter.note) }
                    }
                }
            }
        }
    }
}
