import xml


def root_of(text):
    return xml.dom.pulldom.parseString(text).getEvent()[0]
