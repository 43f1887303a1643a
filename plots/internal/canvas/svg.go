package canvas

import (
	"fmt"
	"image/color"
	"io"
	"strings"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// svgRepairs mends the library's output. Each pattern holds a quotation mark, which the library
// escapes in text, so none can match a user's name.
var svgRepairs = strings.NewReplacer(
	// The fallbacks have the same widths.
	`"font-family:Liberation Sans;`, `"font-family:Liberation Sans,Arial,Helvetica,sans-serif;`,
	`"data:image/jpg;`, `"data:image/png;`,
	`<image x="`, `<image preserveAspectRatio="none" x="`,
	`<svg width="`, `<svg stroke-linejoin="round" width="`,
)

// WriteSVG writes a page as an SVG image that refers to no other file.
func WriteSVG(w io.Writer, page Page) error {
	canvas := &svgCanvas{Canvas: vgsvg.New(page.Width, page.Height)}
	c := draw.New(canvas)
	c.SetColor(color.White)
	c.Fill(c.Path())
	page.Draw(c)
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	_, err := svgRepairs.WriteString(w, canvas.withTextLengths(svg.String()))
	return err
}

// svgCanvas notes the width of each text. A viewer that has only a wider font would otherwise run
// labels into the data.
type svgCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

func (c *svgCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.widths = append(c.widths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

func (c *svgCanvas) withTextLengths(svg string) string {
	var out strings.Builder
	for _, width := range c.widths {
		before, after, _ := strings.Cut(svg, `<text x="`)
		fmt.Fprintf(&out, `%s<text textLength="%.1f" lengthAdjust="spacingAndGlyphs" x="`, before, width.Points())
		svg = after
	}
	return out.String() + svg
}
