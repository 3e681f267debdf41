import pytest

from bringup.isolation.container.dockerfile import with_images


def mapped(text):
    return with_images(text, lambda name: f"<{name}>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from --platform=x a as One\nFROM one\nFROM scratch", "from --platform=x <a> as One\nFROM one\nFROM scratch"),
        ("FROM \\\n# why\n\n a \\ \r\n AS b\r\n", "FROM  <a>  AS b\r\n"),
        ("# escape=`\nRUN dir c:\\\nFROM `\na", "# escape=`\nRUN dir c:\\\nFROM <a>"),
        ("# note \\\nFROM a", "# note \\\nFROM <a>"),
        ('RUN echo " <<NO " $((1<<2))\nFROM a', 'RUN echo " <<NO " $((1<<2))\nFROM <a>'),
        ("RUN <<E\nfrom a\nE\nFROM b", "RUN <<E\nfrom a\nE\nFROM <b>"),
        ("COPY --link --from=a:1 --from=b /", "COPY --link --from=<a:1> --from=<b> /"),
        ("RUN --mount=type=bind,from=a,target=/a x --from=b", "RUN --mount=type=bind,from=<a>,target=/a x --from=b"),
    ],
)
def test_images_are_replaced(text, expected):
    assert mapped(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        'RUN echo "import a; \\\n# comment\nfrom os import path"\n',
        "RUN python <<-'A' 3<<B\nfrom a import b\n\tA\nfrom c import d\nB\n",
        "FROM scratch AS one\nCOPY --from=One a b\nCOPY --from=0 a b\nCOPY --from=$X a b",
        "ARG A=$TARGETARCH\nFROM base-$A",
    ],
)
def test_other_text_is_left_alone(text):
    assert mapped(text) == text


@pytest.mark.parametrize(
    ("name", "image"), [("a:${V}", "a:3"), ("$FULL", "b:3"), ("a${NONE}:${NONE:-4}${V:+-x}", "a:4-x")]
)
def test_from_takes_the_arguments_before_the_first_stage(name, image):
    assert mapped(f'ARG V=3 FULL="b:$V"\nARG NONE\nFROM scratch\nARG V=9\nFROM {name}').endswith(f"FROM <{image}>")
