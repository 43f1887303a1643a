// Package canvas writes a drawing as PNG, SVG or PDF, and mends what gonum/plot's own canvases get wrong.
package canvas

import (
	"image"
	"image/png"
	"io"
	"math"

	xdraw "golang.org/x/image/draw"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Page is a drawing and its size.
type Page struct {
	Width, Height vg.Length
	Draw          func(draw.Canvas)
}

// DotsPerInch is the resolution of a PNG, and of the images within any format.
const DotsPerInch = 180

// WritePNG writes a page as a PNG image.
func WritePNG(w io.Writer, page Page) error {
	canvas := vgimg.NewWith(vgimg.UseWH(page.Width, page.Height), vgimg.UseDPI(DotsPerInch))
	page.Draw(draw.New(pngCanvas{canvas}))
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, canvas.Image())
}

// pngCanvas copies images without the library's smoothing, which is slow and blurs thin blocks.
type pngCanvas struct{ *vgimg.Canvas }

func (c pngCanvas) DrawImage(area vg.Rectangle, picture image.Image) {
	_, height := c.Size()
	dots := func(l vg.Length) int { return int(math.Round(l.Dots(DotsPerInch))) }
	to := image.Rect(dots(area.Min.X), dots(height-area.Max.Y), dots(area.Max.X), dots(height-area.Min.Y))
	xdraw.NearestNeighbor.Scale(c.Image(), to, picture, picture.Bounds(), xdraw.Src, nil)
}
