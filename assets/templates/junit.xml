{% macro totals(all) -%}
tests="{{ all.len() }}" failures="{{ self::failed(all) }}" time="{{ "{:.3}"|format(self::seconds(all)) }}"
{%- endmacro -%}

<?xml version="1.0" encoding="UTF-8"?>
<testsuites {% call totals(tests) %}{% endcall %}>
{%- for suite in files %}
  {%- let file = self::xml(suite[0].file) %}
  <testsuite name="{{ file }}" {% call totals(suite) %}{% endcall %}>
  {%- for test in suite.iter() %}
    <testcase name="{{ self::xml(test.name) }}" classname="{{ file }}" file="{{ file }}" time="{{ "{:.3}"|format(test.seconds) }}">
    {%- if let Some(error) = test.error %}
      <failure message="{{ self::xml(error.message) }}">{{ self::xml(&format!("{}\n{}", error, test.output)) }}</failure>
    {%- endif %}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
