package report

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/plots"
)

// Formats is a set of file formats for figures.
type Formats uint

// The formats. PDF gives two files for each figure: NAME.pdf for two columns, and NAME.column.pdf for one.
const (
	PNG Formats = 1 << iota
	SVG
	PDF
)

// ParseFormats reads a list such as "png,pdf".
func ParseFormats(list string) (formats Formats, _ error) {
	for name := range strings.SplitSeq(list, ",") {
		format := map[string]Formats{"png": PNG, "svg": SVG, "pdf": PDF}[strings.ToLower(strings.TrimSpace(name))]
		if format == 0 {
			return 0, fmt.Errorf("%q is not a format of figures: choose among png, svg and pdf", name)
		}
		formats |= format
	}
	return formats, nil
}

// fileKind is one of the files that a figure is written as.
type fileKind struct {
	format Formats
	suffix string
	write  func(plots.Figure, io.Writer) error
	sign   func(file []byte, signature string) []byte
}

var fileKinds = []fileKind{
	{SVG, ".svg", plots.Figure.WriteSVG, signSVG},
	{PNG, ".png", plots.Figure.WritePNG, signPNG},
	{PDF, ".pdf", func(f plots.Figure, w io.Writer) error { return f.WritePDF(w, plots.TwoColumns) }, signPDF},
	{PDF, ".column.pdf", func(f plots.Figure, w io.Writer) error { return f.WritePDF(w, plots.OneColumn) }, signPDF},
}

// picture is a figure that has been drawn.
type picture struct {
	plots.Figure
	// File is the first of its files.
	File string
	svg  []byte
}

// writePlots draws the figures concurrently. A format that was drawn there before is drawn again, so
// that no file is lost or left out of date.
func writePlots(dir string, figures []plots.Figure, formats Formats) ([]picture, error) {
	earlier, err := signedFiles(dir)
	if err != nil {
		return nil, err
	}
	kinds := study.Filter(fileKinds, func(kind fileKind) bool {
		return kind.format&cmp.Or(formats, PNG|SVG) != 0 ||
			slices.ContainsFunc(earlier, func(name string) bool { return filepath.Ext(name) == filepath.Ext(kind.suffix) })
	})
	pictures := make([]picture, len(figures))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0) + 1) // one more, to draw while another waits for the disk
	for i, figure := range figures {
		group.Go(func() (err error) {
			pictures[i], err = writePlot(dir, figure, kinds)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, name := range earlier {
		stem, _, _ := strings.Cut(name, ".")
		if !slices.ContainsFunc(figures, func(f plots.Figure) bool { return f.Name == stem }) {
			err = cmp.Or(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return pictures, err
}

func writePlot(dir string, figure plots.Figure, kinds []fileKind) (picture, error) {
	var svg bytes.Buffer // report.html has it, whatever the formats
	if err := figure.WriteSVG(&svg); err != nil {
		return picture{}, err
	}
	drawn := picture{Figure: figure, svg: svg.Bytes()}
	for _, kind := range kinds {
		name, file := figure.Name+kind.suffix, &svg
		if kind.format != SVG {
			file = new(bytes.Buffer)
			if err := kind.write(figure, file); err != nil {
				return drawn, fmt.Errorf("draw %s: %w", name, err)
			}
		}
		if err := safefile.WriteBytes(filepath.Join(dir, name), kind.sign(file.Bytes(), signature(name))); err != nil {
			return drawn, err
		}
		drawn.File = cmp.Or(drawn.File, name)
	}
	return drawn, nil
}

// signature is put near one end of each plot, to tell it from the user's own files. As it holds
// the file's name, a copy that the user has renamed is theirs too.
func signature(name string) string { return "drawn by allocsim as " + name + ";" }

const signatureWithin = 256

func signSVG(svg []byte, signature string) []byte {
	declaration, body, _ := bytes.Cut(svg, []byte("\n"))
	return slices.Concat(declaration, []byte("\n<!-- "+signature+" -->\n"), body)
}

func signPNG(png []byte, signature string) []byte {
	const headerEnd = 33 // the magic number and the IHDR chunk
	body := []byte("tEXtComment\x00" + signature)
	length := binary.BigEndian.AppendUint32(nil, uint32(len(body)-len("tEXt")))
	return slices.Concat(png[:headerEnd], length, binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)), png[headerEnd:])
}

// signPDF adds a comment behind all that the file refers to by offset.
func signPDF(pdf []byte, signature string) []byte {
	end := bytes.LastIndex(pdf, []byte("startxref"))
	return slices.Concat(pdf[:end], []byte("% "+signature+"\n"), pdf[end:])
}

// signedFiles names the plots that were drawn into a folder earlier.
func signedFiles(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && isSigned(filepath.Join(dir, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func isSigned(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if filepath.Ext(path) == ".pdf" {
		_, _ = file.Seek(-signatureWithin, io.SeekEnd) // a shorter file is read whole
	}
	end, _ := io.ReadAll(io.LimitReader(file, signatureWithin))
	return bytes.Contains(end, []byte(signature(filepath.Base(path))))
}
