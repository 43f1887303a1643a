package infile

import (
	"bytes"
	"errors"
)

// otherKinds are the files that get mistaken for traces or logs, by their first bytes.
var otherKinds = []struct{ signature, advice string }{
	{"PK\x03\x04", "a zip archive, as spreadsheets and torch.save write: unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook: save the sheet as CSV"},
	{"\xfd7zXZ\x00", "compressed with xz: decompress it, or use gzip or zstd"},
	{"BZh", "compressed with bzip2: decompress it, or use gzip or zstd"},
	{"\x04\x22\x4d\x18", "compressed with lz4: decompress it, or use gzip or zstd"},
	{"7z\xbc\xaf", "a 7-Zip archive: unpack it"},
	{gzipSignature, "compressed twice: decompress it once"},
	{zstdSignature, "compressed twice: decompress it once"},
	{"SQLite format 3", "an SQLite database, which allocsim does not read"},
	{"ARROW1", "an Arrow file: save the table as Parquet"},
	{"\x89PNG", "a picture, which allocsim does not read"},
	{"\xff\xd8\xff", "a picture, which allocsim does not read"},
	{"%PDF", "a PDF document, which allocsim does not read"},
	{"\x7fELF", "a program, which allocsim does not read"},
	{"version https://git-lfs", "a Git LFS pointer: fetch the file itself with git lfs pull"},
}

// RefuseOtherKind refuses a file by its signature. It goes before the readers, since a trace may show
// through an archive that holds it.
func RefuseOtherKind(head []byte) error {
	for _, kind := range otherKinds {
		if bytes.HasPrefix(head, []byte(kind.signature)) {
			return errors.New("it is " + kind.advice)
		}
	}
	const tarSignatureAt = 257
	if len(head) > tarSignatureAt && bytes.HasPrefix(head[tarSignatureAt:], []byte("ustar")) {
		return errors.New("it is a tar archive: unpack it")
	}
	return nil
}
