// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The plot: a row for each cell, with its ratios to the better rival on a logarithmic axis.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::report::Ratio;

const WIDTH: u32 = 900;
const LABEL_WIDTH: u32 = 300;
const ROW_HEIGHT: u32 = 18;
/// For the legend, the axis and the margins.
const FRAME_HEIGHT: u32 = 105;
const FONT: (&str, u32) = ("sans-serif", 15);
/// They stay apart for readers who are colour-blind.
const CODED: RGBColor = RGBColor(0, 114, 178);
const UNCODED: RGBColor = RGBColor(213, 94, 0);

pub(super) fn draw(ratios: &[Ratio]) -> Result<String> {
    let rows = Vec::from_iter(ratios.chunk_by(|a, b| a.cell == b.cell));
    let values = || ratios.iter().map(|it| it.value);
    let (left, right) = (
        values().fold(0.6, f64::min) / 1.3,
        values().fold(2.0, f64::max) * 1.3,
    );
    let ticks = (-4..5).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10f64.powi(power)));
    let ticks = ticks.filter(|tick| (left..right).contains(tick));
    let x = (left..right).log_scale().with_key_points(ticks.collect());
    let bottom = -(rows.len() as f64);

    let mut svg = String::new();
    let size = (WIDTH, FRAME_HEIGHT + ROW_HEIGHT * rows.len() as u32);
    let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    root.fill(&WHITE)?;
    let label = |text: &str, color: RGBColor, side, at| {
        let style = FONT.into_font().color(&color);
        root.draw_text(text, &style.pos(Pos::new(side, VPos::Center)), at)
    };
    let legend = [("● softib", CODED), ("○ with coding off", UNCODED)];
    for (x, (text, color)) in (LABEL_WIDTH as i32..).step_by(110).zip(legend) {
        label(text, color, HPos::Left, (x, 20))?;
    }
    let mut chart = ChartBuilder::on(&root)
        .margin(15)
        .margin_top(40)
        .margin_left(LABEL_WIDTH)
        .x_label_area_size(50)
        .build_cartesian_2d(x, bottom..0.0)?;
    (chart.configure_mesh())
        .x_desc("Times as fast as the better of Soft-RoCE and Soft-iWARP")
        .x_label_formatter(&|ratio| format!("{}×", *ratio as f32))
        .label_style(FONT)
        .disable_y_mesh()
        .draw()?;
    let line = |from, to, style: ShapeStyle| {
        chart
            .plotting_area()
            .draw(&PathElement::new([from, to], style))
    };
    line((1.0, 0.0), (1.0, bottom), BLACK.mix(0.6).into())?;

    for (index, row) in rows.iter().enumerate() {
        let (top, y) = (-(index as f64), -(index as f64) - 0.5);
        let (edge, height) = chart.backend_coord(&(left, y));
        label(&row[0].cell, BLACK, HPos::Right, (edge - 8, height))?;
        line((left, y), (right, y), BLACK.mix(0.08).into())?;
        if index == 0 || rows[index - 1][0].group != row[0].group {
            label(&row[0].group, BLACK, HPos::Left, (10, height))?;
            line((left, top), (right, top), BLACK.into())?;
        }
        for ratio in *row {
            let (color, filled) = (
                if ratio.is_ideal { UNCODED } else { CODED },
                !ratio.is_ideal,
            );
            let style = ShapeStyle {
                filled,
                ..color.stroke_width(2)
            };
            chart
                .plotting_area()
                .draw(&Circle::new((ratio.value, y), 4, style))?;
        }
    }
    root.present()?;
    drop((chart, root));
    Ok(svg)
}
