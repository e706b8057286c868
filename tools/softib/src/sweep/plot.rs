// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The sweep's plot: measured points, with theory as lines.

use std::ops::Range;

use anyhow::Result;
use plotters::{
    coord::{
        ranged1d::{AsRangedCoord, ValueFormatter},
        Shift,
    },
    prelude::*,
};
use softib_phy::Choice;

use super::{theory, Point};

const SIZE: (u32, u32) = (1000, 440);
/// For each FEC. They stay apart for readers who are colour-blind.
const COLORS: [RGBColor; 4] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];
const LEAST_LOSS: f64 = 1e-6;
const CURVE_STEPS: i32 = 80;
/// Up to this loss, noise costs the sender no speed.
const LITTLE_LOSS: f64 = 0.1;

/// One of the two charts.
struct Panel {
    title: &'static str,
    label: fn(&f64) -> String,
    measured: fn(&Point) -> Option<f64>,
    /// The theory at a bit-error rate, given one FEC's points.
    expected: fn(&[Point], f64) -> Option<f64>,
    has_legend: bool,
}

const LOSS: Panel = Panel {
    title: "Packet loss",
    label: |loss| format!("{loss:.0e}"),
    measured: |point| point.loss().filter(|&it| it >= LEAST_LOSS),
    expected: |series, ber| {
        Some(theory::packet_loss(series[0].mode, ber)).filter(|&it| it >= LEAST_LOSS)
    },
    has_legend: true,
};

const GOODPUT: Panel = Panel {
    title: "Goodput of the software, Gb/s",
    label: |rate| format!("{rate:.2}"),
    measured: |point| Some(point.goodput()),
    expected: |series, ber| {
        Some(offered(series)? * (1.0 - theory::packet_loss(series[0].mode, ber)))
    },
    has_legend: false,
};

/// The mean rate of sending, in Gb/s, at the points that lost little.
fn offered(series: &[Point]) -> Option<f64> {
    let rate = |point: &Point| {
        let loss = point.loss().filter(|&loss| loss <= LITTLE_LOSS)?;
        Some(point.goodput() / (1.0 - loss))
    };
    let rates: Vec<_> = series.iter().filter_map(rate).collect();
    (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64)
}

pub(super) fn draw(points: &[Point]) -> Result<String> {
    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    root.fill(&WHITE)?;
    let (left, right) = root.split_horizontally(SIZE.0 / 2);
    let best = points.iter().map(Point::goodput).fold(0.1, f64::max);
    LOSS.draw(&left, points, (LEAST_LOSS..1.5).log_scale())?;
    GOODPUT.draw(&right, points, 0.0..best * 1.1)?;
    root.present()?;
    drop((left, right, root));
    Ok(svg)
}

/// The rates to show, which on a logarithmic axis cannot include zero.
fn span(points: &[Point]) -> Range<f64> {
    let rates = || points.iter().map(|it| it.ber).filter(|&ber| ber > 0.0);
    let ends = rates().reduce(f64::min).zip(rates().reduce(f64::max));
    ends.map_or(1e-7..1e-3, |(least, most)| least / 1.5..most * 1.5)
}

impl Panel {
    fn draw<Y>(
        &self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
        points: &[Point],
        y: Y,
    ) -> Result<()>
    where
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let x = span(points);
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, ("sans-serif", 20))
            .margin(15)
            .x_label_area_size(45)
            .y_label_area_size(50)
            .build_cartesian_2d(x.clone().log_scale(), y)?;
        (chart.configure_mesh())
            .x_desc("Bit-error rate (points: measured; lines: theory)")
            .x_label_formatter(&|ber| format!("{ber:.0e}"))
            .y_label_formatter(&self.label)
            .label_style(("sans-serif", 15))
            .max_light_lines(0)
            .draw()?;
        for series in points.chunk_by(|a, b| a.mode == b.mode) {
            let fec = series[0].mode.fec();
            let color = COLORS[usize::from(fec.index())];
            let step = (x.end / x.start).powf(1.0 / f64::from(CURVE_STEPS));
            let rates = (0..=CURVE_STEPS).map(|i| (x.start * step.powi(i)).min(0.5));
            let curve = rates.filter_map(|ber| Some((ber, (self.expected)(series, ber)?)));
            chart.draw_series(LineSeries::new(curve, color))?;
            let shown = series.iter().filter(|point| point.ber > 0.0);
            let dots = shown.filter_map(|point| Some((point.ber, (self.measured)(point)?)));
            (chart.draw_series(dots.map(|at| Circle::new(at, 4, color.filled())))?)
                .label(fec.name())
                .legend(move |(x, y)| Circle::new((x + 10, y), 4, color.filled()));
        }
        if self.has_legend {
            (chart.configure_series_labels())
                .position(SeriesLabelPosition::UpperLeft)
                .label_font(("sans-serif", 15))
                .margin(6)
                .background_style(WHITE.mix(0.8))
                .border_style(BLACK)
                .draw()?;
        }
        Ok(())
    }
}

#[test]
fn draws_each_point_that_fits_the_axes() {
    let point = |(ber, received)| Point {
        mode: softib_phy::Mode::DEFAULT,
        ber,
        seconds: 1.0,
        sent: 1000,
        received,
        bits: 0,
        flipped: 0,
        blocks: 0,
        uncorrectable: 0,
        link_downs: 0,
    };
    let svg = draw(&[(0.0, 1000), (1e-6, 1000), (1e-4, 680)].map(point)).unwrap();
    // One loss, two goodputs, and the legend.
    assert_eq!(svg.matches("<circle").count(), 4);
}
