//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart brings its own background, so it is legible even where the page's theme is not the system's.
const chartStyle = `
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 14px }
.paper { fill: #ffffff } .peer { fill: #9aa4af } .ours { fill: #d9620f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 } .peer { fill: #656e79 } .ours { fill: #f5923e }
}
`

const (
	margin      = 20
	panelWidth  = 410
	nameWidth   = 66
	longestBar  = 240
	rowHeight   = 24
	titleHeight = 14
)

type panel struct {
	title, scenario string
	metric          metric
}

var panels = []panel{
	{"CPU per HTTP/1 request, 64 connections", get64, cpuPerCall},
	{"CPU per unary gRPC call", unaryGRPC, cpuPerCall},
	{"Added p99 at a fixed rate", fixedRate, addedP99},
	{"Resident memory, 64 busy connections", get64, resident},
}

// chart draws the panels two abreast as an SVG image. Every bar starts at zero.
func chart(r results) string {
	panelHeight := titleHeight + len(proxies)*rowHeight + 36
	width, height := 2*panelWidth+margin, (len(panels)+1)/2*panelHeight+2*margin
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n",
		width, height)
	fmt.Fprintf(&svg, "<title>Fusebox beside other proxies</title>\n<style>%s</style>\n", chartStyle)
	svg.WriteString(`<rect class="paper" width="100%" height="100%" rx="8"/>` + "\n")
	for i, p := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", margin+i%2*panelWidth, margin+12+i/2*panelHeight)
		p.draw(&svg, r)
		svg.WriteString("</g>\n")
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d">Each proxy on one core. Shorter is better.</text>`+"\n</svg>\n", margin, height-margin+4)
	return svg.String()
}

func (p panel) draw(svg *strings.Builder, r results) {
	fmt.Fprintf(svg, `<text class="title">%s</text>`+"\n", html.EscapeString(p.title))
	var largest float64
	for _, proxy := range proxies {
		largest = max(largest, r.median(p.scenario, proxy.name, p.metric))
	}
	for i, proxy := range proxies {
		value, top, class, length := r.median(p.scenario, proxy.name, p.metric), titleHeight+i*rowHeight, "peer", 1.0
		if value > 0 { // Noise can make added latency negative.
			length = max(length, longestBar*value/largest)
		}
		if proxy.name == fusebox {
			class = "ours"
		}
		fmt.Fprintf(svg, `<text y="%d">%s</text>`, top+13, proxy.name)
		fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="17" rx="2"/>`, class, nameWidth, top, length)
		fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", nameWidth+length+6, top+13, p.metric.format(value))
	}
}
