"""Criteria as JUnit XML, which CI systems display."""

from xml.etree import ElementTree

from nlmeval.report.wording import Summary, criterion_values

# An inconclusive criterion must not show as green, and is no failure either.
_TAGS = {"fail": "failure", "inconclusive": "error"}


def junit_xml(summaries: list[Summary]) -> bytes:
    root = ElementTree.Element("testsuites", name="nlmeval")
    for summary in (each for each in summaries if "criteria" in each):
        outcomes = [result["outcome"] for result in summary["criteria"]]
        counts = {f"{tag}s": str(outcomes.count(outcome)) for outcome, tag in _TAGS.items()}
        suite = ElementTree.SubElement(root, "testsuite", counts, name=summary["directory"], tests=str(len(outcomes)))
        for result in summary["criteria"]:
            place = f"{summary['command']}.{result['endpoint']}"
            case = ElementTree.SubElement(suite, "testcase", name=result["criterion"], classname=place)
            if tag := _TAGS.get(result["outcome"]):
                ElementTree.SubElement(case, tag, type=result["outcome"], message=criterion_values(result))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
